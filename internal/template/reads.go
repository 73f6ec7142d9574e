package template

import (
	"maps"
	"regexp"
)

var stateUse = regexp.MustCompile(`\bstate\b(?:\.(\w+)\s*(\(|//)?|\["([\w-]+)"\]|\['([\w-]+)'\])?`)

// KeysRead returns the keys of the state that an expression can read. When in
// doubt, it answers all.
func KeysRead(source string) (keys []string, all bool) {
	for _, use := range stateUse.FindAllStringSubmatch(source, -1) {
		key, isMethod := use[1]+use[3]+use[4], use[2] != ""
		if key == "" || isMethod {
			return nil, true
		}
		keys = append(keys, key)
	}
	return keys, false
}

// ReadBy leaves out the keys that an expression cannot read, so that it does not
// pay for decoding them.
func ReadBy(source string, s State) State {
	keys, all := KeysRead(source)
	read := State{}
	if all {
		maps.Copy(read, s)
	}
	for _, key := range keys {
		if value, ok := s[key]; ok {
			read[key] = value
		}
	}
	return read
}
