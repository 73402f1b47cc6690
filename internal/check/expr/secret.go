package expr

// ReadsSecret reports whether e may read a value from the environment, itself or through `let` values.
func (e *Expr) ReadsSecret(s *Scope) bool { return e.secrets(s.Lets) != nil }
