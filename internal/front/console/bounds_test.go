package console

// MaxLearnedRecords lets tests reach the bound of a proposal with a few records.
var MaxLearnedRecords = &maxLearnedRecords
