package binding

// HiddenLike returns the names of the hidden tools that a model may have meant by a
// name that no tool has, best first. A model that has not loaded a tool often drops
// its prefix, or writes an underscore for a dash.
func (s *toolset) HiddenLike(name string) (names []string) {
	if s.search == nil {
		return nil
	}
	for _, tool := range s.search.index.find(name) {
		names = append(names, tool.Name)
	}
	return names
}
