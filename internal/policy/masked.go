package policy

// Masked returns the text of a policy's file without its secrets, as the ledger would keep it.
func Masked(text []byte) []byte {
	files := []TextFile{{Text: string(text)}}
	maskFiles(files)
	return []byte(files[0].Text)
}
