// Package upgrade tests that this code finishes the work that an earlier release has begun. It
// uses both releases only through their binaries. "make upgrade" builds those and runs the tests,
// which are skipped otherwise.
package upgrade
