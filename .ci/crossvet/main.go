// Command crossvet runs the analyzers of "go vet" on every package of a module, with its tests,
// as they would be built for another system.
//
// Usage: crossvet GOOS/GOARCH FOLDER
//
// "GOOS=darwin go vet" first compiles every dependency for that system, the Temporal server
// included. This program compiles nothing: it type-checks the module from source, and reads only
// the declarations of its dependencies. The analyzers therefore do not learn that a dependency's
// function wraps Printf or never returns. An ordinary "go vet" still does, for the files that
// both systems share.
package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/analysis/suite/vet"
	"golang.org/x/tools/go/packages"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 || !strings.Contains(args[0], "/") {
		return errors.New("usage: crossvet GOOS/GOARCH FOLDER")
	}
	own, err := load(args[0], args[1])
	if err != nil {
		return err
	}
	// A package is checked both with and without its tests, so most faults are found twice.
	faults := loadFaults(own)
	if len(faults) == 0 {
		if faults, err = vetFaults(own); err != nil {
			return err
		}
	}
	if len(faults) > 0 {
		slices.Sort(faults)
		return fmt.Errorf("for %s:\n%s", args[0], strings.Join(slices.Compact(faults), "\n"))
	}
	return nil
}

// load type-checks the packages of the module in a folder, and returns them.
func load(target, folder string) ([]*packages.Package, error) {
	root, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	goos, goarch, _ := strings.Cut(target, "/")
	own, err := packages.Load(&packages.Config{
		Mode:  packages.LoadAllSyntax | packages.NeedModule,
		Tests: true,
		Dir:   root,
		Env:   append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"),
		ParseFile: func(files *token.FileSet, name string, source []byte) (*ast.File, error) {
			if strings.HasPrefix(name, root+string(filepath.Separator)) {
				return parser.ParseFile(files, name, source, parser.ParseComments)
			}
			return parseDeclarations(files, name, source)
		},
	}, "./...")
	if err == nil && len(own) == 0 {
		err = fmt.Errorf("%s has no packages", root)
	}
	return own, err
}

// parseDeclarations parses a file and drops the bodies of its functions.
func parseDeclarations(files *token.FileSet, name string, source []byte) (*ast.File, error) {
	file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok {
			function.Body = nil
		}
	}
	return file, nil
}

// loadFaults returns what would keep the packages from compiling. Outside the module it ignores
// type errors, such as unused imports, because dropping the bodies of functions causes them.
func loadFaults(own []*packages.Package) (faults []string) {
	for pkg := range packages.Postorder(own) {
		whole := pkg.Module != nil && pkg.Module.Main && !strings.HasSuffix(pkg.ID, ".test")
		for _, fault := range pkg.Errors {
			if whole || fault.Kind != packages.TypeError {
				faults = append(faults, fault.Error())
			}
		}
		pkg.IllTyped = false // Otherwise the analyzers would skip it.
	}
	return faults
}

func vetFaults(own []*packages.Package) (faults []string, err error) {
	analyzers, err := installedAnalyzers()
	if err != nil {
		return nil, err
	}
	graph, err := checker.Analyze(analyzers, own, nil)
	if err != nil {
		return nil, err
	}
	for _, action := range graph.Roots {
		if action.Err != nil {
			return nil, fmt.Errorf("%s: %w", action, action.Err)
		}
		for _, diagnostic := range action.Diagnostics {
			faults = append(faults, fmt.Sprintf("%s: %s", action.Package.Fset.Position(diagnostic.Pos), diagnostic.Message))
		}
	}
	return faults, nil
}

// installedAnalyzers leaves out the analyzers that are newer than this machine's "go vet", so that
// every system is held to the same checks.
func installedAnalyzers() ([]*analysis.Analyzer, error) {
	flags, err := exec.Command("go", "tool", "vet", "-flags").Output()
	if err != nil {
		return nil, fmt.Errorf("listing the analyzers of go vet: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(vet.Suite), func(analyzer *analysis.Analyzer) bool {
		return !strings.Contains(string(flags), `"`+analyzer.Name+`"`)
	}), nil
}
