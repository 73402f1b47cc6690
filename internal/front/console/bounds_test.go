package console

// These let tests reach the bounds of Asks with a few records.
var MaxWaitingCounted, MaxLearnedRecords = &maxWaitingCounted, &maxLearnedRecords
