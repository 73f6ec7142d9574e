package yamlfile

import (
	"path/filepath"
	"strings"
)

// IsPath tells a file from a name by its form alone, so that a file in the
// workspace can never stand in for a preset.
func IsPath(name string) bool {
	ext := strings.ToLower(filepath.Ext(name))
	return strings.ContainsRune(name, filepath.Separator) || ext == ".yaml" || ext == ".yml" || ext == ".json"
}
