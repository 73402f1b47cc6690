package ledger

// Signer returns the last of some keys that has signed the checkpoint. It fails if none has.
func (c Checkpoint) Signer(keys []NoteKey) (NoteKey, error) {
	signed, err := c.signers(keys)
	if err != nil {
		return NoteKey{}, err
	}
	return signed[len(signed)-1], nil
}
