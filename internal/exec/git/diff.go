package git

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
)

const maxPatchBytes = 32 << 20

var errPatchTooLarge = fmt.Errorf("the patch is over %d MiB", maxPatchBytes>>20)

// Diff is the difference between two trees.
type Diff struct {
	Files []FileDiff
	// Patch is a unified diff that "git apply" takes.
	Patch []byte
}

// FileDiff is the change to one file or link.
type FileDiff struct {
	Path             string
	Created, Deleted bool
	// Added and Removed count lines, and are zero for a binary file.
	Added, Removed int
	Binary         bool
}

// DiffOptions says what [Program.Diff] returns.
type DiffOptions struct {
	Patch bool
	// Prefix is put before each path in the patch.
	Prefix string
}

// Diff compares two trees.
func (p Program) Diff(ctx context.Context, before, after string, options DiffOptions) (diff Diff, err error) {
	listing, err := p.Output(ctx, "diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", before, after)
	// First comes ":MODES IDS STATUS" and a path for each file, and then "ADDED REMOVED PATH" for each.
	fields := Fields(listing)
	count := len(fields) / 3
	for i := range count {
		status, columns := fields[2*i], strings.SplitN(fields[2*count+i], "\t", 3)
		added, _ := strconv.Atoi(columns[0])
		removed, _ := strconv.Atoi(columns[1])
		diff.Files = append(diff.Files, FileDiff{
			Path: columns[2], Created: strings.HasSuffix(status, "A"), Deleted: strings.HasSuffix(status, "D"),
			Added: added, Removed: removed, Binary: columns[0] == "-",
		})
	}
	if err != nil || !options.Patch {
		return diff, err
	}
	var patch limitedBuffer
	err = p.Run(ctx, nil, &patch, "diff-tree", "-r", "--patch", "--binary", "--no-renames",
		"--src-prefix=a/"+options.Prefix, "--dst-prefix=b/"+options.Prefix, before, after)
	if patch.exceeded {
		return diff, errPatchTooLarge
	}
	diff.Patch = patch.content.Bytes()
	return diff, err
}

type limitedBuffer struct {
	content  bytes.Buffer
	exceeded bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.content.Len()+len(p) > maxPatchBytes {
		b.exceeded = true
		return 0, errPatchTooLarge
	}
	return b.content.Write(p)
}
