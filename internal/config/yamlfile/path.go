package yamlfile

import (
	"path/filepath"
	"strings"
)

// IsPath reports whether name is the path of a file, rather than a name such as
// that of a preset. It looks only at the text and never at the disk, so that a
// file in the workspace cannot take the place of a preset.
func IsPath(name string) bool {
	ext := strings.ToLower(filepath.Ext(name))
	return strings.ContainsRune(name, filepath.Separator) || ext == ".yaml" || ext == ".yml" || ext == ".json"
}
