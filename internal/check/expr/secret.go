package expr

// ReadsSecret reports whether e may read a secret, itself or through `let` values.
func (e *Expr) ReadsSecret(s *Scope) bool { return e.secrets(s.Lets) != nil }
