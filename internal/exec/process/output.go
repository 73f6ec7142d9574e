package process

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

// An output file has three parts: the number of bytes that the command has printed,
// the first headSize of those bytes, and a ring buffer with the last tailSize.
const (
	countSize = 8
	headSize  = 1 << 20
	tailSize  = 1 << 20

	// maxFollow bounds what one poll passes on as progress.
	maxFollow = 64 << 10
	// maxPeek bounds the output that [Spool.Peek] returns. It leaves room in the ring buffer for
	// what the command prints meanwhile.
	maxPeek = tailSize / 2
)

// locate returns where the byte at offset is stored, and how many fit from there on.
func locate(offset int64) (position, room int64) {
	if offset >= headSize {
		offset = headSize + (offset-headSize)%tailSize
	}
	return countSize + offset, headSize + tailSize - offset
}

// outputWriter fills an output file. Its Write never fails, so that a full disk does
// not block the command. It keeps the first error for the result.
type outputWriter struct {
	file  *os.File
	count int64
	err   error
}

func (w *outputWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && w.err == nil; {
		position, room := locate(w.count)
		var n int
		n, w.err = w.file.WriteAt(rest[:min(room, int64(len(rest)))], position)
		rest, w.count = rest[n:], w.count+int64(n)
	}
	if w.err == nil {
		_, w.err = w.file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(w.count)), 0)
	}
	return len(p), nil
}

func written(file *os.File) int64 {
	var count [countSize]byte
	if _, err := file.ReadAt(count[:], 0); err != nil {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(count[:]))
}

// span returns the output between two offsets, as far as the file holds it.
func span(file *os.File, from, to int64) ([]byte, error) {
	data := make([]byte, to-from)
	for done := 0; done < len(data); {
		position, room := locate(from + int64(done))
		n, err := file.ReadAt(data[done:min(done+int(room), len(data))], position)
		if done += n; err == io.EOF {
			return data[:done], nil
		} else if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// kept returns all that an output file holds.
func kept(file *os.File) (string, error) {
	count := written(file)
	if count <= headSize+tailSize {
		all, err := span(file, 0, count)
		return string(all), err
	}
	head, err := span(file, 0, headSize)
	if err != nil {
		return "", err
	}
	tail, err := span(file, count-tailSize, count)
	return string(head) + gap(count-headSize-tailSize) + string(tail), err
}

// follow passes on what was written since offset, and returns the next offset.
func follow(file *os.File, offset int64, progress io.Writer) int64 {
	count := written(file)
	if count <= offset {
		return offset
	}
	if skipped := count - offset - maxFollow; skipped > 0 {
		_, _ = io.WriteString(progress, gap(skipped))
		offset += skipped
	}
	if data, err := span(file, offset, count); err == nil {
		_, _ = progress.Write(data)
	}
	return count
}

func gap(size int64) string { return fmt.Sprintf("\n[… %d bytes of output not kept …]\n", size) }
