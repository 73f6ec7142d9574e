package checkpoint

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha1"
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	// workRef is the branch that "git fast-import" insists on writing. Nothing reads it.
	workRef     = "refs/heads/work"
	regularMode = "100644"
)

// treeWriter describes changes to a tree, in the language of "git fast-import".
type treeWriter struct{ out *bufio.Writer }

var pathEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (w *treeWriter) remove(location string) {
	_, _ = fmt.Fprintf(w.out, "D \"%s\"\n", pathEscapes.Replace(location))
}

// putBlob puts content that the repository already has at a location.
func (w *treeWriter) putBlob(location, gitMode, blob string) {
	_, _ = fmt.Fprintf(w.out, "M %s %s \"%s\"\n", gitMode, blob, pathEscapes.Replace(location))
}

func (w *treeWriter) putContent(location string, content []byte) {
	w.putBlob(location, regularMode, "inline")
	_, _ = fmt.Fprintf(w.out, "data %d\n%s\n", len(content), content)
}

// writeTree stores the tree that edit makes of base, and returns its ID. An empty base is the
// empty tree. The caller must hold the repository's lock.
func (r repository) writeTree(ctx context.Context, base string, edit func(*treeWriter)) (string, error) {
	// A git that was killed can have left the branch locked, or empty.
	_ = os.Remove(r.path(workRef + ".lock"))
	_ = os.Remove(r.path(workRef))

	input, pipe := io.Pipe()
	edited := make(chan struct{})
	go func() {
		defer close(edited)
		w := &treeWriter{bufio.NewWriterSize(pipe, 64<<10)}
		_, _ = fmt.Fprintf(w.out, "commit %s\ncommitter Belay <> 0 +0000\ndata 0\n", workRef)
		if base != "" && base != emptyTree {
			w.putBlob("", "040000", base)
		}
		edit(w)
		_, _ = w.out.WriteString("ls \"\"\n\ndone\n")
		_ = pipe.CloseWithError(w.out.Flush())
	}()
	var answer strings.Builder
	err := r.git().Run(ctx, input, &answer, "fast-import", "--quiet", "--force", "--done", "--depth=0")
	_ = input.Close()
	<-edited
	if err != nil {
		return "", err
	}
	var tree string
	if _, err := fmt.Sscanf(answer.String(), "040000 tree %s", &tree); err != nil {
		return "", fmt.Errorf("git fast-import answered %q", answer.String())
	}
	return tree, nil
}

// readBlobs calls use with the content of each blob, in order.
func (r repository) readBlobs(ctx context.Context, blobs []string, use func(i int, content []byte) error) error {
	if len(blobs) == 0 {
		return nil
	}
	output, pipe := io.Pipe()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		request := strings.NewReader(strings.Join(blobs, "\n") + "\n")
		_ = pipe.CloseWithError(r.git().Run(ctx, request, pipe, "cat-file", "--batch=%(objectsize)"))
	}()
	defer func() {
		_ = output.Close()
		<-finished
	}()
	answers := bufio.NewReader(output)
	for i, blob := range blobs {
		var size int
		if _, err := fmt.Fscanln(answers, &size); err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("read the content %s of a checkpoint: %w", blob, err))
		}
		content := make([]byte, size+1) // A newline follows the content.
		if _, err := io.ReadFull(answers, content); err != nil {
			return err
		}
		if err := use(i, content[:size]); err != nil {
			return err
		}
	}
	return nil
}

// blobID returns the ID that git gives to content.
func blobID(content []byte) string {
	return fmt.Sprintf("%x", sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...)))
}
