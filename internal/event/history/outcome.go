package history

// Outcome is what a client says of a call, beside its result.
type Outcome int

// The outcomes of a call.
const (
	Succeeded Outcome = iota
	Failed
	Running // more results will come
	Unclear
)

var statuses = map[string]Outcome{
	`"completed"`: Succeeded, `"success"`: Succeeded, `"failed"`: Failed, `"error"`: Failed,
	`"running"`: Running, `"in_progress"`: Running,
}

// outcomeOf reads a result's block, item or message. Whatever is not a clear success or failure is unclear.
func outcomeOf(result object) Outcome {
	status, isKnown := statuses[string(result.Get("status"))]
	isError := string(result.Get("is_error"))
	switch {
	case has(result, "status") && !isKnown:
		return Unclear
	case result.Text("toolset_name") != "": // not the function that was judged
		return Unclear
	case status == Running, string(result.Get("willContinue")) == "true":
		return Running
	case isError == "true":
		return Failed
	case isError != "false" && has(result, "is_error"):
		return Unclear
	}
	return status
}

// outcomeOfGemini reads a functionResponse, which has its error inside. An MCP tool's comes as `isError`.
func outcomeOfGemini(result object) Outcome {
	response, stated := open(result.Get("response")), outcomeOf(Camel(result))
	if stated == Succeeded && (has(response, "error") || string(response.Get("isError")) == "true") {
		return Failed
	}
	return stated
}
