package htmltext

import "testing"

func TestNumber(t *testing.T) {
	for value, want := range map[int]string{0: "0", 999: "999", 1000: "1,000", -100: "-100", -123456: "-123,456"} {
		if got := Number(value); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
