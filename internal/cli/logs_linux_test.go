package cli

import (
	"fmt"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestRunLogsHooksAndRefusedConnections(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "curl")
	other, _ := counted(t, "tcp", "127.0.0.1:0")
	w := newWorkstation(t, nil, "", "")
	script := fmt.Sprintf(`curl -s --noproxy '' %[1]s/%[2]s
		printf '{"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "%%s", "tool_name": "Bash",
			"tool_input": {"command": "echo %[2]s"}}' $PWD | tollbar hook claude-code`, other, private)
	text := w.must(`tollbar run --log-format json --user ann -- sh -c "$1" 2>&1 >/dev/null`, script)
	parseLog(t, text).expect(t,
		"msg=decision front=run type=connect decision=deny reason=host_refused user=ann record=*",
		"msg=decision front=hook type=call decision=allow tool=Bash user=ann record=*")
}
