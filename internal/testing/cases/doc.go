// Package cases tests the command on inputs as other tools and users write them. To add one, of any
// format, give it a folder in testdata with a case.json. cases_test.go describes that file.
package cases
