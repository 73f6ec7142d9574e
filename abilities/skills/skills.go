// Package skills lets an agent use skills. A skill is a folder with instructions for
// one kind of task in a SKILL.md file, and any other files that the instructions refer
// to. Start with [Skills].
package skills

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/belay/belay/abilities/internal/page"
	"github.com/belay/belay/abilities/internal/project"
	"github.com/belay/belay/abilities/internal/textfile"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

// The list of skills divides maxListBytes equally among their descriptions. With many
// skills, each description is shortened, so that no skill has to be left out.
const (
	maxDescriptionBytes = 1024
	maxListBytes        = 16 << 10
)

//go:embed read_skill.md
var readSkillDescription string

// Skills shows the model the name and description of each skill, and provides the
// read_skill tool to read a skill's instructions and files. A skill that cannot be read
// is left out with a warning. If two skills have the same name, the first one found is
// used; Dirs are searched before WorkspaceDirs.
//
// If neither list is set, Skills looks in .agents/skills and .claude/skills: in the
// workspace, in its parents up to the top of its repository, and in the home folder of a run that
// brings its user's environment. It loads at most 100 skills, and reads files of up to 1 MiB.
type Skills struct {
	// ID defaults to "skills".
	ID string `json:"id,omitempty"`
	// Dirs lists folders of skills on the worker's machine. A relative path is relative
	// to the root folder of the harness definition.
	Dirs []string `json:"dirs,omitempty"`
	// WorkspaceDirs lists folders of skills inside the workspace, or inside its parents up to
	// the top of its repository. They need not exist.
	WorkspaceDirs []string `json:"workspace_dirs,omitempty"`
}

// Describe implements [harness.Ability].
func (s Skills) Describe() (harness.Description, error) {
	for _, dir := range s.WorkspaceDirs {
		if !filepath.IsLocal(dir) {
			return harness.Description{}, fmt.Errorf("workspace_dirs: %q is not within the workspace: list other folders under dirs", dir)
		}
	}
	return harness.Description{ID: s.id(), Tools: []string{"read_skill"}}, nil
}

// Bind implements [harness.Ability].
func (s Skills) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	lib := s.library(env)
	return harness.Binding{
		Tools: []harness.Tool{harness.NewTool("read_skill", readSkillDescription, harness.ReadOnly, lib.read)},
		// The engine drops all the entries of a source that returns an error. Broken
		// skills are therefore reported by a second source, so that the working ones
		// are still listed.
		Sources: []harness.Source{{ID: s.id(), Load: lib.list}, {ID: s.id() + ":unusable", Load: lib.unusable}},
	}, nil
}

// Skill is the name and the description of a skill.
type Skill struct{ Name, Description string }

// List returns the skills that a run with this environment can use. Of env, it reads only
// Root, Workspace and Environ.
func (s Skills) List(env *harness.Env) (list []Skill) {
	found, _ := s.library(env).scan()
	for _, skill := range found {
		list = append(list, Skill{Name: skill.name, Description: skill.description})
	}
	return list
}

// library lists the folders to search, from the nearest to the farthest.
func (s Skills) library(env *harness.Env) (lib library) {
	var homeDirs []string
	if len(s.Dirs)+len(s.WorkspaceDirs) == 0 {
		s.WorkspaceDirs = []string{".agents/skills", ".claude/skills"}
		homeDirs = s.WorkspaceDirs
	}
	for _, dir := range s.Dirs {
		lib = append(lib, folder{root: textfile.Resolve(env.Root, dir), path: "."})
	}
	top, levels := project.Levels(env)
	for _, level := range levels {
		for _, dir := range s.WorkspaceDirs {
			lib = append(lib, folder{root: top, path: filepath.Join(level, dir), optional: true})
		}
	}
	if home := project.Home(env); home != "" {
		// The user's own skills are often links to wherever they keep them.
		for _, dir := range homeDirs {
			lib = append(lib, folder{root: "/", path: filepath.Join(home, dir), optional: true})
		}
	}
	return lib
}

func (s Skills) id() string { return cmp.Or(s.ID, "skills") }

func (l library) list(context.Context, string) ([]harness.Entry, error) {
	skills, _ := l.scan()
	if len(skills) == 0 {
		return nil, nil
	}
	room := min(maxDescriptionBytes, maxListBytes/len(skills))
	lines := make([]string, len(skills))
	for i, skill := range skills {
		lines[i] = fmt.Sprintf("- %s: %s", skill.name, clip.Line(skill.description, room))
	}
	return []harness.Entry{{Origin: "the list of skills, for read_skill", Text: strings.Join(lines, "\n")}}, nil
}

func (l library) unusable(context.Context, string) ([]harness.Entry, error) {
	_, problems := l.scan()
	return nil, errors.Join(problems...)
}

type readArgs struct {
	Name   string `json:"name" jsonschema:"The skill's name."`
	File   string `json:"file,omitempty" jsonschema:"A path within the skill. Leave out for its instructions."`
	Offset int    `json:"offset,omitempty" jsonschema:"The byte to start at. Default 0."`
}

func (l library) read(_ context.Context, in readArgs) (string, error) {
	skills, _ := l.scan()
	var names []string
	for _, skill := range skills {
		if skill.name != in.Name {
			names = append(names, skill.name)
			continue
		}
		text, err := skill.text(in.File)
		if err != nil {
			return "", &harness.Failure{Kind: "unreadable", Message: err.Error(), Recovery: "Read the skill without a file to see which files it has."}
		}
		return page.At(text, in.Offset)
	}
	return "", &harness.Failure{
		Kind:     "not_found",
		Message:  fmt.Sprintf("there is no skill %q", in.Name),
		Recovery: "The skills are: " + cmp.Or(strings.Join(names, ", "), "none") + ".",
	}
}
