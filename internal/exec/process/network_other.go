//go:build !linux

package process

import "os"

func (Spool) launchInSharedNetwork(Command, []*os.File) (joined bool, err error) { return false, nil }
