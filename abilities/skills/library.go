package skills

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/abilities/internal/textfile"
	"github.com/belay/belay/internal/config/yamlfile"
)

const (
	maxSkills      = 100
	maxFileBytes   = 1 << 20
	maxListedFiles = 50
)

// folder is a folder at path, relative to root. Opening it fails if a symbolic link
// leads outside root.
type folder struct {
	root, path string
	// optional is set if the folder need not exist.
	optional bool
}

func (f folder) String() string { return filepath.Join(f.root, f.path) }

func (f folder) open() (*os.Root, error) {
	root, err := os.OpenRoot(f.root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// The links are resolved first, because a root follows no absolute link, even to inside itself.
	top, err := filepath.EvalSymlinks(f.root)
	if err != nil {
		return nil, err
	}
	target, err := filepath.EvalSymlinks(f.String())
	if err != nil {
		return nil, err
	}
	within, err := filepath.Rel(top, target)
	if err != nil {
		return nil, err
	}
	return root.OpenRoot(within)
}

// subfolders returns the folders in f, including links to folders, except those whose
// names start with a dot.
func (f folder) subfolders() ([]folder, error) {
	root, err := f.open()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), ".")
	var found []folder
	for _, entry := range entries {
		sub := folder{root: f.root, path: filepath.Join(f.path, entry.Name())}
		if info, err := os.Stat(sub.String()); err == nil && info.IsDir() && !hidden(entry.Name()) {
			found = append(found, sub)
		}
	}
	return found, err
}

// library lists the folders that contain skills, in order of precedence. The folders
// are scanned again on each use, because a run may write a new skill.
type library []folder

func (l library) scan() (skills []skill, problems []error) {
	for _, dir := range l {
		folders, err := dir.subfolders()
		if err != nil && (!dir.optional || !errors.Is(err, fs.ErrNotExist)) {
			problems = append(problems, fmt.Errorf("skills in %s: %w", dir, err))
		}
		for _, folder := range folders {
			found, err := load(folder)
			switch {
			case errors.Is(err, fs.ErrNotExist): // The folder has no SKILL.md, so it is not a skill.
			case err != nil:
				problems = append(problems, fmt.Errorf("skill %s: %w", folder, err))
			case slices.ContainsFunc(skills, func(s skill) bool { return s.name == found.name }):
			case len(skills) == maxSkills:
				return skills, append(problems, fmt.Errorf("skills from %s on are left out: the limit is %d", folder, maxSkills))
			default:
				skills = append(skills, found)
			}
		}
	}
	return skills, problems
}

type skill struct {
	folder                          folder
	name, description, instructions string
}

var (
	// frontMatter matches the YAML header of a SKILL.md. Its groups capture every
	// newline before the header too, so that line numbers in YAML errors match the
	// file.
	frontMatter = regexp.MustCompile(`(?s)\A(\s*)---[ \t]*(\n.*?)\n---[ \t]*(?:\n|\z)`)
	// skillName takes megabytes to compile, so that waits until it is needed.
	skillName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN][\pL\pN ._:-]{0,63}$`) })
)

// textWithColon matches a key of the header whose value is plain text with a colon in it, or
// ends in one. YAML refuses that, but other programs accept it, so people write it.
var textWithColon = regexp.MustCompile(`(?m)^[\w-]+:[ \t]+[^\s"'|>\[{&*!#].*:([ \t].*)?$(\n[ \t]+\S.*)*`)

func quoteValue(entry string) string {
	key, value, _ := strings.Cut(entry, ":")
	return key + ": '" + strings.ReplaceAll(strings.TrimSpace(value), "'", "''") + "'"
}

func load(f folder) (skill, error) {
	root, err := f.open()
	if err != nil {
		return skill{}, err
	}
	defer root.Close()
	file, err := textfile.Find(root, ".", "SKILL.md")
	if err != nil {
		return skill{}, err
	}
	text, err := textfile.Read(root, file, maxFileBytes)
	if err != nil {
		return skill{}, err
	}
	match := frontMatter.FindStringSubmatch(text)
	if match == nil {
		return skill{}, fmt.Errorf("%s must start with a name and a description between two lines of ---", file)
	}
	header, err := yamlfile.Parse(file, []byte(match[1]+textWithColon.ReplaceAllStringFunc(match[2], quoteValue)))
	if err != nil {
		return skill{}, err
	}

	// Other programs put their own keys in the header, so unknown keys are not an
	// error.
	s := skill{folder: f, instructions: strings.TrimSpace(text[len(match[0]):])}
	if err := errors.Join(header.At("name").Decode(&s.name), header.At("description").Decode(&s.description)); err != nil {
		return skill{}, err
	}
	s.name = cmp.Or(s.name, filepath.Base(f.path))
	if !skillName().MatchString(s.name) {
		return skill{}, header.At("name").Errorf("use at most 64 letters, digits and dashes")
	}
	if strings.TrimSpace(s.description) == "" {
		return skill{}, header.At("description").Errorf("say here when the skill is of use")
	}
	return s, nil
}

// text returns the content of one of the skill's files. If file is empty, it returns
// the skill's instructions followed by a list of its files.
func (s skill) text(file string) (string, error) {
	root, err := s.folder.open()
	if err != nil {
		return "", err
	}
	defer root.Close()
	if file == "" {
		return s.instructions + s.fileList(root), nil
	}
	// Approval policies do not see which file is read here, so refuse dotfiles such as
	// .env.
	if !filepath.IsLocal(file) || slices.ContainsFunc(strings.Split(filepath.ToSlash(filepath.Clean(file)), "/"), hidden) {
		return "", fmt.Errorf("%q is hidden, or outside the skill's folder", file)
	}
	return textfile.Read(root, file, maxFileBytes)
}

// fileList returns a paragraph that names a skill's folder and its files, or "" if it has only
// SKILL.md.
func (s skill) fileList(root *os.Root) string {
	var files []string
	// The callback skips folders that cannot be listed, so WalkDir returns no error.
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, path == ".", strings.EqualFold(path, "SKILL.md"):
		case hidden(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case hidden(entry.Name()) || entry.IsDir():
		case len(files) == maxListedFiles:
			files = append(files, "and more")
			return fs.SkipAll
		default:
			files = append(files, path)
		}
		return nil
	})
	if len(files) == 0 {
		return ""
	}
	return fmt.Sprintf("\n\nThis skill's paths are relative to its folder, %s. Its files: %s", s.folder, strings.Join(files, ", "))
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") }
