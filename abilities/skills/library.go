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

	"github.com/belay/belay/abilities/internal/textfile"
	"github.com/belay/belay/internal/yamlfile"
)

const (
	maxSkills      = 100
	maxFileBytes   = 1 << 20
	maxListedFiles = 50
)

// folder is a path that no symbolic link may lead out of root.
type folder struct{ root, path string }

func (f folder) String() string { return filepath.Join(f.root, f.path) }

func (f folder) open() (*os.Root, error) {
	root, err := os.OpenRoot(f.root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenRoot(f.path)
}

// subfolders returns the visible folders within f, and the links to folders.
func (f folder) subfolders() ([]folder, error) {
	root, err := f.open()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), ".")
	var found []folder
	for _, entry := range entries {
		sub := folder{f.root, filepath.Join(f.path, entry.Name())}
		if info, err := os.Stat(sub.String()); err == nil && info.IsDir() && !hidden(entry.Name()) {
			found = append(found, sub)
		}
	}
	return found, err
}

// library is the folders that hold skills, in order of precedence. It is read
// anew for each use, since a run may write a skill.
type library []folder

func (l library) scan() (skills []skill, problems []error) {
	for _, shelf := range l {
		folders, err := shelf.subfolders()
		if optional := shelf.path != "."; err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			problems = append(problems, fmt.Errorf("skills in %s: %w", shelf, err))
		}
		for _, folder := range folders {
			found, err := load(folder)
			switch {
			case errors.Is(err, fs.ErrNotExist): // a folder that is not a skill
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
	// The groups keep every line end before the header, so that errors count lines
	// as the file does.
	frontMatter = regexp.MustCompile(`(?s)\A(\s*)---[ \t]*(\n.*?)\n---[ \t]*(?:\n|\z)`)
	skillName   = regexp.MustCompile(`^[\pL\pN][\pL\pN ._:-]{0,63}$`)
)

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
	header, err := yamlfile.Parse(file, []byte(match[1]+match[2]))
	if err != nil {
		return skill{}, err
	}

	// Other programs add keys of their own, so only these two are read.
	s := skill{folder: f, instructions: strings.TrimSpace(text[len(match[0]):])}
	if err := errors.Join(header.At("name").Decode(&s.name), header.At("description").Decode(&s.description)); err != nil {
		return skill{}, err
	}
	s.name = cmp.Or(s.name, filepath.Base(f.path))
	if !skillName.MatchString(s.name) {
		return skill{}, header.At("name").Errorf("use at most 64 letters, digits and dashes")
	}
	if strings.TrimSpace(s.description) == "" {
		return skill{}, header.At("description").Errorf("say here when the skill is of use")
	}
	return s, nil
}

// text returns one of the skill's files or, given none, its instructions and
// the names of its files.
func (s skill) text(file string) (string, error) {
	root, err := s.folder.open()
	if err != nil {
		return "", err
	}
	defer root.Close()
	if file == "" {
		return s.instructions + references(root), nil
	}
	// No policy judges this read, so files like .env stay out of reach.
	if !filepath.IsLocal(file) || slices.ContainsFunc(strings.Split(filepath.ToSlash(filepath.Clean(file)), "/"), hidden) {
		return "", fmt.Errorf("%q is hidden, or outside the skill's folder", file)
	}
	return textfile.Read(root, file, maxFileBytes)
}

func references(root *os.Root) string {
	var files []string
	// A folder that cannot be listed is skipped, so the walk has no error.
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
	return "\n\nFiles of this skill: " + strings.Join(files, ", ")
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") }
