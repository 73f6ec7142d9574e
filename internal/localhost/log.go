package localhost

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// maxLogSize is the size above which [TrimLog] empties the log.
const maxLogSize = 8 << 20

// TrimLog empties the log if it is larger than maxLogSize, after copying the most
// recent part to host.log.1. It truncates the file instead of renaming it, because the
// file is the host's standard error, where the Go runtime reports a crash.
func TrimLog(home string) error {
	f, err := os.OpenFile(LogPath(home), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() <= maxLogSize {
		return err
	}
	end, err := io.ReadAll(io.NewSectionReader(f, info.Size()-maxLogSize, maxLogSize))
	if err != nil {
		return err
	}
	return errors.Join(writeFile(f.Name()+".1", end), f.Truncate(0))
}

// openLog opens the log for a new host, and returns the offset at which that host's
// output will begin.
func openLog(home string) (*os.File, int64, error) {
	if err := TrimLog(home); err != nil {
		return nil, 0, err
	}
	f, err := os.OpenFile(LogPath(home), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, 0, err
	}
	offset, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, offset, nil
}

// crashReason returns the log line that best explains why a host died, reading from
// offset. It prefers the first line of a panic. Otherwise it takes the last line that
// is either plain text or a logged error.
func crashReason(log io.ReaderAt, offset int64) string {
	data, _ := io.ReadAll(io.NewSectionReader(log, offset, maxLogSize)) // After an error, use the part that was read.
	lines := strings.Split(string(data), "\n")
	for _, line := range lines {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return line
		}
	}
	for _, line := range slices.Backward(lines) {
		var entry struct{ Level, Msg, Error string }
		if json.Unmarshal([]byte(line), &entry) != nil {
			if line = strings.TrimSpace(line); line != "" {
				return strings.TrimPrefix(line, "belay: ")
			}
		} else if entry.Level == "error" || entry.Level == "fatal" {
			return strings.Join(strings.Fields(strings.TrimSuffix(entry.Msg+": "+entry.Error, ": ")), " ")
		}
	}
	return ""
}
