package compat

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A listing describes exported API, with a line for each thing that a program can rely on.
// A change that could break a program takes a line away, and a mere addition does not.
type listing struct {
	lines []string
	leaks []string // the lines that mention an internal package

	pkg *types.Package // the one being added
}

var internalType = regexp.MustCompile(`\binternal(/[\w/]+)?\.[A-Za-z]`)

func (l *listing) addPackage(pkg *types.Package) {
	l.pkg = pkg
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add("%s const %s = %s", name, l.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			l.add("%s var %s", name, l.spell(object.Type()))
		case *types.Func:
			l.add("%s func%s", name, l.signature(object))
		case *types.TypeName:
			l.addType(name, object.Type())
		}
	}
}

func (l *listing) addType(name string, t types.Type) {
	named, ok := t.(*types.Named)
	if !ok {
		l.add("%s = %s", name, l.spell(types.Unalias(t)))
		return
	}
	head := name + " type" + l.typeParams(named.TypeParams())
	switch shape := named.Underlying().(type) {
	case *types.Struct:
		l.add("%s struct", head)
		l.addFields(name, shape)
		// A program may compare the struct with ==, or use it as the key of a map.
		// Any new field can break that, even an unexported one.
		if types.Comparable(t) {
			l.add("%s comparable", name)
		}
	case *types.Interface:
		l.add("%s interface%s", head, required(shape))
	case *types.Signature:
		l.add("%s func%s", head, l.spellSignature(shape))
	default:
		l.add("%s %s", head, l.spell(shape))
	}

	onValue := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{onValue, types.NewMethodSet(types.NewPointer(t))} {
		for selection := range set.Methods() {
			method := selection.Obj().(*types.Func)
			switch {
			case !method.Exported():
			case set == onValue:
				l.add("%s.%s method%s", name, method.Name(), l.signature(method))
			case onValue.Lookup(l.pkg, method.Name()) == nil:
				l.add("%s.%s pointer method%s", name, method.Name(), l.signature(method))
			}
		}
	}
}

// addFields includes the tags, since they name the field in JSON and YAML.
func (l *listing) addFields(name string, shape *types.Struct) {
	for i := range shape.NumFields() {
		field := shape.Field(i)
		inner, isStruct := field.Type().Underlying().(*types.Struct)
		switch {
		case field.Exported() && field.Embedded():
			l.add("%s.%s embedded %s %s", name, field.Name(), l.spell(field.Type()), shape.Tag(i))
		case field.Exported():
			l.add("%s.%s field %s %s", name, field.Name(), l.spell(field.Type()), shape.Tag(i))
		case field.Embedded() && isStruct:
			l.addFields(name, inner)
		}
	}
}

// required names the methods of an interface that programs can implement, so that one more
// counts as a change. An interface with an unexported method is free to grow.
func required(shape *types.Interface) string {
	var names []string
	for method := range shape.Methods() {
		if !method.Exported() {
			return ", sealed"
		}
		names = append(names, method.Name())
	}
	return " { " + strings.Join(names, ", ") + " }"
}

func (l *listing) add(format string, args ...any) {
	line := strings.TrimSpace(shortPath(l.pkg) + "." + fmt.Sprintf(format, args...))
	l.lines = append(l.lines, line)
	if internalType.MatchString(line) {
		l.leaks = append(l.leaks, line)
	}
}

func (l *listing) signature(f *types.Func) string {
	return l.typeParams(f.Signature().TypeParams()) + l.spellSignature(f.Signature())
}

// spellSignature leaves out the names of parameters, which no caller depends on.
func (l *listing) spellSignature(s *types.Signature) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	bare := types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	return strings.TrimPrefix(l.spell(bare), "func")
}

func (l *listing) typeParams(list *types.TypeParamList) string {
	var params []string
	for param := range list.TypeParams() {
		params = append(params, l.spell(param)+" "+l.spell(param.Constraint()))
	}
	if params == nil {
		return ""
	}
	return "[" + strings.Join(params, ", ") + "]"
}

func (l *listing) spell(t types.Type) string {
	return types.TypeString(t, func(other *types.Package) string {
		if other.Path() == l.pkg.Path() {
			return ""
		}
		return shortPath(other)
	})
}

func shortPath(pkg *types.Package) string {
	if pkg.Path() == module {
		return pkg.Name()
	}
	return strings.TrimPrefix(pkg.Path(), module+"/")
}

func TestListingLosesALineOnlyToABreak(t *testing.T) {
	t.Parallel()
	for _, change := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F()", "", true},
		{"func F(a int)", "func F(b int)", false},
		{"func F(a int)", "func F(a int, more ...int)", true},
		{"func F[T any](T) {}", "func F[T comparable](T) {}", true},
		{`const C = "a"`, `const C = "b"`, true},
		{"var V error", "var V string", true},
		{"type T struct{ A int }", "type T struct{ b, A, C int }", false},
		{"type T struct{ A int `json:\"a\"` }", "type T struct{ A int `json:\"b\"` }", true},
		{"type T struct{ u }; type u struct{ A int }", "type T struct{ u }; type u struct{}", true},
		{"type T struct{ A int }", "type T struct{ A int; B []int }", true},
		{"type T struct{ A int }", "type T struct{ A int; b func() }", true},
		{"type T struct{ a u }; type u struct{}", "type T struct{ a u }; type u struct{ m map[int]int }", true},
		{"type T struct{ A []int }", "type T struct{ A, B []int }", false},
		{"type T int; func (T) M()", "type T int; func (*T) M()", true},
		{"type T int; func (*T) M()", "type T int; func (*T) M(); func (T) N()", false},
		{"type I interface{ M() }", "type I interface{ M(); N() }", true},
		{"type I interface{ M() }", "type I interface{ M() error }", true},
		{"type I interface{ m() }", "type I interface{ m(); N() }", false},
	} {
		gone := without(list(t, change.before).lines, list(t, change.after).lines)
		assert.Equal(t, change.breaks, gone != "", "from %s to %s", change.before, change.after)
	}
}

func TestListingFindsInternalTypes(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"func F() []*hidden.T", "type A = hidden.T", "type S struct{ F func(hidden.T) }"} {
		assert.Len(t, list(t, `import "`+module+`/internal/hidden"; `+source).leaks, 1, source)
	}
	assert.Empty(t, list(t, `import "`+module+`/internal/hidden"; type S struct{ f hidden.T }`).leaks)
}

// list describes a package with the given declarations.
func list(t *testing.T, source string) (l listing) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p; "+source, 0)
	require.NoError(t, err)
	config := types.Config{Importer: stub{}, IgnoreFuncBodies: true}
	pkg, err := config.Check("p", files, []*ast.File{file}, nil)
	require.NoError(t, err)
	l.addPackage(pkg)
	slices.Sort(l.lines)
	return l
}

// stub imports any path as a package named hidden, with one type T.
type stub struct{}

func (stub) Import(path string) (*types.Package, error) {
	pkg := types.NewPackage(path, "hidden")
	name := types.NewTypeName(token.NoPos, pkg, "T", nil)
	types.NewNamed(name, types.Typ[types.Int], nil)
	pkg.Scope().Insert(name)
	pkg.MarkComplete()
	return pkg, nil
}
