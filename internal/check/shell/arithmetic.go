package shell

import "mvdan.cc/sh/v3/syntax"

// isArithmetic reports whether an expression reads only numbers, and sets nothing.
// Bash evaluates any other value as an expression, and a[$(command)] is one.
func isArithmetic(x syntax.ArithmExpr, s state) bool {
	switch x := x.(type) {
	case *syntax.ParenArithm:
		return isArithmetic(x.X, s)
	case *syntax.UnaryArithm:
		return x.Op != syntax.Inc && x.Op != syntax.Dec && isArithmetic(x.X, s)
	case *syntax.BinaryArithm:
		if x.Op == syntax.Quo || x.Op == syntax.Rem {
			// An error would skip the rest of the line, and go on with the next.
			divisor, ok := x.Y.(*syntax.Word)
			return ok && isDigits(divisor.Lit()) && divisor.Lit() != "0" && len(divisor.Lit()) < 19 &&
				isArithmetic(x.X, s)
		}
		return among(x.Op.String(), "+ - * == != < <= > >= && || & | ^ << >> ? : ,") && isArithmetic(x.X, s) &&
			isArithmetic(x.Y, s)
	case *syntax.Word:
		if p, ok := x.Parts[0].(*syntax.ParamExp); ok && len(x.Parts) == 1 {
			return p.Exp == nil && parameter(p, s).isNumber()
		}
		return isDigits(x.Lit()) || s.vars[x.Lit()].isNumber()
	}
	return false
}

// test reads the inside of [[ ]].
func (r *reader) test(x syntax.TestExpr, s state) word {
	defer r.leave()
	if !r.enter() {
		return word{}
	}
	switch x := x.(type) {
	case *syntax.Word:
		return r.compared(x, s)
	case *syntax.ParenTest:
		r.test(x.X, s)
	case *syntax.UnaryTest:
		r.test(x.X, s)
		r.dynamicIf(x.Op == syntax.TsVarSet || x.Op == syntax.TsRefVar)
	case *syntax.BinaryTest:
		left, right := r.test(x.X, s), r.test(x.Y, s)
		r.dynamicIf(among(x.Op.String(), "-eq -ne -lt -le -gt -ge") && !(left.isNumber() && right.isNumber()))
	}
	return word{}
}

// counterOf returns the variable of a loop such as `for ((i = 0; i < 3; i++))`, which reads only numbers.
func counterOf(loop syntax.Loop, s state) (name string, ok bool) {
	c, ok := loop.(*syntax.CStyleLoop)
	if !ok {
		return "", false
	}
	start, isBinary := c.Init.(*syntax.BinaryArithm)
	step, isUnary := c.Post.(*syntax.UnaryArithm)
	if !isBinary || !isUnary || start.Op != syntax.Assgn || step.Op != syntax.Inc {
		return "", false
	}
	counter, isWord := start.X.(*syntax.Word)
	stepped, isAlsoWord := step.X.(*syntax.Word)
	if !isWord || !isAlsoWord || !syntax.ValidName(counter.Lit()) || counter.Lit() != stepped.Lit() {
		return "", false
	}
	first, isNumber := start.Y.(*syntax.Word)
	return counter.Lit(), isNumber && isDigits(first.Lit()) && isArithmetic(c.Cond, s.with(counter.Lit(), someNumber))
}
