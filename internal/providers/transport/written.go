package transport

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/model"
)

// A server turns a model's own markup for a tool call into the API's fields. When
// its parser fails or is missing, the markup arrives as text. This file finds
// such written calls, and written_parse.go reads them.

const writtenAsText = "the call was written as text in the reply. Make it through the tool-calling interface, " +
	"or, if it was only an example, explain it and put it in a code block"

// callOpenings are the starts of the markup that parseCalls can read.
var callOpenings = []string{
	"<tool_call>", "<minimax:tool_call>", "<function=", "<function_calls>", "<invoke name=", "[TOOL_CALLS]", "<|python_tag|>",
}

// callSigns lets most texts skip the search for calls, which is slow and copies the text. Every
// match of callMarkup and of bareCall must contain one of them.
var callSigns = []string{"tool_call", "<function=", "<invoke name=", "[TOOL_CALLS]", "<|", "<｜", `"name":`}

var (
	// callMarkup matches the start of a call in any known markup. It requires the
	// call's body to follow, so that prose which only names a tag does not match.
	callMarkup = regexp.MustCompile(strings.Join([]string{
		`<(?:minimax:)?tool_call>(?:\s*(?:[{\[]|<[a-z])|\n?[\w-]+\s*(?:[<({]|$))`, // Hermes, Qwen, GLM and MiniMax
		`(?m:^)[ \t]*(?:<tool_call>|\[TOOL_CALLS\]|<function=[\w.-]*)\s*$`,        // A call that was cut off at once
		`<function=[\w.-]+>\s*(?:[<{]|$)`,                                         // Qwen and Llama
		`(?:<function_calls>\s*)?<invoke name="[\w.-]+">`,                         // Claude and MiniMax
		`\[TOOL_CALLS\](?:\s*[\w-]*[{\[]|[\w-]+$)`,                                // Mistral
		`<\|python_tag\|>\s*\{`,                                                   // Llama
		`<\|tool_call\w*\|?>\s*(?:[<{\[]|call:|functions\.)`,                      // Kimi, Gemma and Granite
		`<｜tool▁calls?▁begin｜>\S|<｜DSML｜\w+(?:>\s*<| name=)`,                      // DeepSeek
		`<\|channel\|>\w+ to=functions\.`,                                         // gpt-oss
	}, "|"))
	// bareCall matches a line that starts a call in plain JSON, and captures the name.
	bareCall = regexp.MustCompile(`(?m)^[ \t]*(?:\[\s*)?\{\s*(?:"type":\s*"function",\s*)?"name":\s*"([^"]*)",\s*"(?:arguments|parameters)"`)
	// onlyCallLike matches a text that is nothing but a call in Python's syntax, or an
	// element with other elements in it. It captures the name.
	onlyCallLike = regexp.MustCompile(`(?s)^\s*(?:\[?([\w-]+)\((?:\w+=.*|\{.*\})?\)\]?|<([\w-]+)>\s*[<{].*</[\w-]+>)\s*$`)
	// quotedCode matches a fenced block, which may be unfinished, or inline code.
	quotedCode = regexp.MustCompile("(?s)````.*?(?:````|$)|```.*?(?:```|$)|~~~.*?(?:~~~|$)|``[^\n]+?``|`[^`\n]+`")
	// onlyFence matches a text that is one fenced block, and captures its content.
	onlyFence = regexp.MustCompile("(?s)^\\s*```\\w*\\s*(.*?)```\\s*$")
)

// WrittenCalls finds the tool calls that a model wrote in the text of its reply.
// It also returns the length of the text that should stay in the message.
//
// Calls are returned ready to run only if their meaning is certain: they are
// complete, nothing follows them, and they are not part of a sentence. Anything
// else that looks like a call becomes one Malformed call, so that the model is
// asked again. Markup that is quoted as code within an answer is left alone.
func WrittenCalls(text string, tools []model.ToolSpec, stop model.StopReason) (calls []model.ToolCall, keep int) {
	if len(tools) == 0 || stop == model.Refused {
		return nil, len(text)
	}
	start, certain := findCall(text, tools)
	if start < 0 {
		return nil, len(text)
	}
	calls, rest := parseCalls(text[start:])
	if certain && stop == model.Complete && len(calls) > 0 && rest == "" {
		return calls, start
	}
	call := model.ToolCall{Name: firstToolNamed(text[start:], tools), Arguments: json.RawMessage("{}"), Malformed: writtenAsText}
	if stop == model.Length {
		call.Malformed = cutOffByLimit
	}
	return []model.ToolCall{call}, len(text)
}

// findCall returns where the first written call starts, or -1. certain says that
// the text before the call does not present it as an example.
func findCall(text string, tools []model.ToolSpec) (start int, certain bool) {
	if fence := onlyFence.FindStringSubmatchIndex(text); fence != nil {
		// A fence with no prose around it may be a call or an example.
		calls, rest := parseCalls(text[fence[2]:fence[3]])
		if len(calls) > 0 && rest == "" && isOffered(calls[0].Name, tools) {
			return fence[2], false
		}
	}
	if value, rest, _ := cutJSON(text); Blank(rest) {
		if calls := jsonCalls(value); len(calls) > 0 && isOffered(calls[0].Name, tools) {
			return 0, true
		}
	}
	if name := onlyCallLike.FindStringSubmatch(text); name != nil && isOffered(name[1]+name[2], tools) {
		return 0, false
	}
	if !slices.ContainsFunc(callSigns, func(sign string) bool { return strings.Contains(text, sign) }) {
		return -1, false
	}
	prose := maskCode(text)
	markup, bare := callMarkup.FindStringIndex(prose), bareCall.FindStringSubmatchIndex(prose)
	if bare != nil && (markup == nil || bare[0] < markup[0]) && isOffered(text[bare[2]:bare[3]], tools) && !isData(text[bare[0]:]) {
		// Plain JSON has no tags to say that it is a call, so it must stand alone.
		if Blank(text[:bare[0]]) {
			return 0, true
		}
		return bare[0], false
	}
	if markup == nil {
		return -1, false
	}
	start = markup[0]
	line := strings.TrimSpace(text[strings.LastIndexByte(text[:start], '\n')+1 : start])
	return start, line == "" || strings.HasSuffix(line, ".") || strings.HasPrefix(text[start:], "[TOOL_CALLS]")
}

// maskCode replaces each byte of quoted code with a backtick.
func maskCode(text string) string {
	spans := quotedCode.FindAllStringIndex(text, -1)
	if spans == nil {
		return text
	}
	var masked strings.Builder
	masked.Grow(len(text))
	for _, span := range spans {
		masked.WriteString(text[masked.Len():span[0]])
		for masked.Len() < span[1] {
			masked.WriteByte('`')
		}
	}
	masked.WriteString(text[masked.Len():])
	return masked.String()
}

// isData reports whether text, which starts like a call in plain JSON, is
// something else: a value with other fields, or the start of a sentence.
func isData(text string) bool {
	value, rest, ok := cutJSON(text)
	if !ok {
		return false
	}
	restOfLine, _, _ := strings.Cut(rest, "\n")
	calls, _ := parseCalls(restOfLine)
	return jsonCalls(value) == nil || len(calls) == 0 && !Blank(restOfLine)
}

func isOffered(name string, tools []model.ToolSpec) bool {
	return slices.ContainsFunc(tools, func(tool model.ToolSpec) bool { return tool.Name == name })
}

var nameInText = regexp.MustCompile(`[\w-]+`)

// firstToolNamed guesses which tool an unreadable call was meant for.
func firstToolNamed(text string, tools []model.ToolSpec) string {
	const wordsToSearch = 16
	for _, word := range nameInText.FindAllString(text, wordsToSearch) {
		if isOffered(word, tools) {
			return word
		}
	}
	return ""
}
