package acp

import (
	"regexp"
	"strconv"
	"strings"
)

// hunk is one part of a file, before and after a change.
type hunk struct {
	// line is where the part starts in the changed file.
	line          int64
	before, after string
}

var hunkHeader = regexp.MustCompile(`(?m)^@@ -[\d,]+ \+(\d+)[\d,]* @@.*\n`)

// parseHunks reads the unified diff of one file.
func parseHunks(diff string) (hunks []hunk) {
	headers, bodies := hunkHeader.FindAllStringSubmatch(diff, -1), hunkHeader.Split(diff, -1)
	for i, header := range headers {
		var before, after strings.Builder
		lines := strings.SplitAfter(bodies[i+1], "\n")
		for j, line := range lines {
			if j+1 < len(lines) && strings.HasPrefix(lines[j+1], `\`) { // "\ No newline at end of file"
				line = strings.TrimSuffix(line, "\n")
			}
			if strings.HasPrefix(line, " ") || strings.HasPrefix(line, "-") {
				before.WriteString(line[1:])
			}
			if strings.HasPrefix(line, " ") || strings.HasPrefix(line, "+") {
				after.WriteString(line[1:])
			}
		}
		start, _ := strconv.ParseInt(header[1], 10, 32) // The pattern has matched digits.
		hunks = append(hunks, hunk{line: max(start, 1), before: before.String(), after: after.String()})
	}
	return hunks
}
