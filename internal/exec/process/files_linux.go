package process

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// sendFiles sends a short message and some open files over a Unix socket. It fails
// instead of waiting for room.
func sendFiles(conn int, message []byte, files []*os.File) error {
	defer runtime.KeepAlive(files)
	var fds []int
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	return unix.Sendmsg(conn, message, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT)
}

// receiveFiles waits for what [sendFiles] sends. The caller must close the files.
func receiveFiles(conn int) (message []byte, files []*os.File, err error) {
	message, rights := make([]byte, 1024), make([]byte, unix.CmsgSpace(4*requestFiles))
	n, rightsSize, _, _, err := unix.Recvmsg(conn, message, rights, unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EINTR) {
		return receiveFiles(conn)
	} else if err != nil {
		return nil, nil, err
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize])
	for _, control := range controls {
		fds, _ := unix.ParseUnixRights(&control)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return message[:n], files, nil
}
