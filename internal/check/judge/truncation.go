package judge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// A server may drop the start of a prompt that is too long for its context, and still answer 200. Ollama does, and
// the constraints are at the start. The only sign is the count of prompt tokens that it reports.

const (
	// shortPrompt is the size in bytes up to which a prompt needs no count.
	// The smallest default context is 2,048 tokens.
	shortPrompt = 4096
	// smallestContext is the count under which a short prompt was cached, and not cut.
	smallestContext = 128
	// longestPadding bounds the words that a second request adds.
	longestPadding = 8192

	raiseContext = "give the model a longer context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or show it fewer facts"
)

// checkReadWhole returns an error unless the ruling's token count shows that the model read all of the question.
// It adds the tokens of a second request to the ruling.
func (j *Judge) checkReadWhole(ctx context.Context, q question, ruling *Ruling) error {
	size, read := int64(len(q.system)+len(q.user)), ruling.InputTokens
	least := min(leastTokens(q.system)+leastTokens(q.user), size/5)
	switch {
	case size <= shortPrompt && read < smallestContext:
		return nil
	case read <= 0:
		return errors.New("it did not report usage.prompt_tokens, so it may have read only a part of a long prompt; " +
			"use a server that does")
	case read < least:
		return fmt.Errorf("it read %d tokens of a prompt that has at least %d; %s", read, least, raiseContext)
	case read >= size || !isAtContextSize(read, ruling.OutputTokens):
		return nil
	}

	// The count may be round by chance. If so, it grows with the prompt. Only the count of this answer is used.
	answer := min(max(ruling.OutputTokens, 0), longestPadding)
	q.system += strings.Repeat(" end", int(answer)+32)
	padded, err := j.complete(ctx, q)
	ruling.InputTokens += padded.Usage.Input
	ruling.OutputTokens += padded.Usage.Output
	if err == nil && padded.Usage.Input <= read+answer {
		return fmt.Errorf("it read %d tokens, and has no room for the whole prompt and its answer; %s",
			read, raiseContext)
	}
	return err
}

// isAtContextSize reports whether a prompt's count is what a cut leaves, or the answer ran past a usual context's end.
// Ollama's versions leave the context's size, one token less, or half of it and a few more.
func isAtContextSize(prompt, answer int64) bool {
	isNear := func(step int64) bool { return (prompt+1)%step <= 5 }
	if prompt >= 511 && isNear(512) || prompt >= 1499 && isNear(500) {
		return true
	}
	for size := int64(2048); size <= 1<<20; size *= 2 {
		if prompt < size && prompt+answer > size {
			return true
		}
	}
	return false
}

// leastTokens returns a count that common tokenizers stay above. They join no two words in one token, and make
// no token of more than a few digits or ideographs. Spaces and single marks count for nothing, since they join words.
func leastTokens(text string) int64 {
	var tokens, length int64
	var current runKind
	endRun := func() {
		if current.longestToken > 0 && length >= current.shortest {
			tokens += 1 + (length-1)/current.longestToken
		}
		length = 0
	}
	for _, r := range text {
		if kind := kindOfRune(r); kind != current {
			endRun()
			current = kind
		}
		length++
	}
	endRun()
	return tokens * 4 / 5
}

// runKind describes a run of like characters: the shortest that counts, and the most that one token holds.
type runKind struct{ shortest, longestToken int64 }

func kindOfRune(r rune) runKind {
	switch {
	case unicode.IsSpace(r):
		return runKind{}
	case unicode.IsDigit(r):
		return runKind{1, 3}
	case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul):
		return runKind{1, 4}
	case unicode.IsLetter(r) || unicode.IsMark(r):
		return runKind{1, 16}
	}
	return runKind{2, 128}
}
