package conversation

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/harness"
)

func TestOnlyAWholeWordAnswersAnApproval(t *testing.T) {
	request := harness.Request{Kind: harness.ApprovalRequest, Scope: "shell: ls"}
	for line, want := range map[string]bool{
		"y": true, "YES": true, "a": true, "n": true, " no ": true, "No, use make": true,
		"": false, "yes but": false, "a thought": false, "now run it": false, "yy": false, "y\ny": false,
	} {
		_, isAnswer := Answer(request, line)
		assert.Equal(t, want, isAnswer, line)
	}
}

func TestWhichLinesAreCommands(t *testing.T) {
	for line, want := range map[string]string{"/help": "help:", "/Model  a/b ": "model:a/b", "/tidy\nthis": "tidy:this", "/": ":", "/héllo?": "héllo?:"} {
		name, argument, isCommand := Split(line)
		assert.True(t, isCommand, line)
		assert.Equal(t, want, name+":"+argument)
	}
	for _, line := range []string{"", "help", " /help", "/etc/hosts is wrong", "// a comment", "see\n/help"} {
		_, _, isCommand := Split(line)
		assert.False(t, isCommand, line)
	}
}
