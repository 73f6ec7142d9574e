package template

import (
	"maps"
	"regexp"
)

// stateUse matches each use of the variable "state". It captures the key in
// state.KEY, state["KEY"] and state['KEY']. The second group matches if state.KEY
// is, or may be, a method call.
var stateUse = regexp.MustCompile(`\bstate\b(?:\.(\w+)\s*(\(|//)?|\["([\w-]+)"\]|\['([\w-]+)'\])?`)

// KeysRead returns the keys of the state that an expression can read. It sets all
// instead if the expression uses the state in any way other than by a constant
// key.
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

// Expressions returns the source of each expression in a template that parses.
func Expressions(text string) (sources []string) {
	t, _ := parse(text)
	for _, hole := range t.holes {
		sources = append(sources, hole.source)
	}
	return sources
}

// ReadBy returns the part of the state that an expression can read, so that
// evaluating the expression does not have to decode the rest.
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
