package text

// ClockFaults says what showed that clocks disagree.
func ClockFaults(messages, calls int64) string {
	arrived, ended := Plural(messages, "message")+" arrived before being sent", Plural(calls, "call")+" ended before a partner had begun"
	switch {
	case calls == 0:
		return arrived
	case messages == 0:
		return ended
	}
	return arrived + " and " + ended
}
