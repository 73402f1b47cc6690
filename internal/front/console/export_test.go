package console

// PlayTime lets tests set the playground's bound, so that none depends on speed.
var PlayTime = &playTime
