package usermetric

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	exprfile "github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

// A statement is a definition, or a "per" line.
type statement struct {
	// keyword is "per", "let", "alert" or empty.
	keyword, name string
	// body is what follows "=" or "per", without comments. It begins on line.
	body        string
	line        int
	description string
}

var (
	definitionLine = regexp.MustCompile(`^(?:(let|alert)\s+)?([\pL_][\pL\d_]*)\s*=([^=].*|)$`)
	perLine        = regexp.MustCompile(`^per(\s.*|)$`)
	// code is what stands before a comment.
	code = regexp.MustCompile(`^(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` + "`[^`]*`" + `|[^#])*`)

	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// split cuts a file into statements. An indented line that does not start one goes on with the one before.
func split(text string) ([]*statement, error) {
	var statements []*statement
	var comment []string
	for i, line := range strings.Split(lineEnds.Replace(strings.TrimPrefix(text, "\ufeff")), "\n") {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, &Error{i + 1, "this is not UTF-8 text", "save the file as UTF-8"}
		}
		before := code.FindString(line)
		words := strings.Join(strings.FieldsFunc(before, func(r rune) bool { return r == '\u00a0' }), " ")
		words = strings.TrimSpace(words)
		if words == "" {
			if comment = append(comment, strings.TrimSpace(strings.TrimLeft(line[len(before):], "#"))); before == line {
				comment = nil
			}
			continue
		}
		s := &statement{line: i + 1, description: strings.TrimSpace(strings.Join(comment, " "))}
		comment = nil
		first, _ := utf8.DecodeRuneInString(line)
		if m := definitionLine.FindStringSubmatch(words); m != nil {
			s.keyword, s.name, s.body = m[1], m[2], m[3]
		} else if m := perLine.FindStringSubmatch(words); m != nil {
			s.keyword, s.body = "per", strings.TrimSpace(m[1])
		} else if n := len(statements); n > 0 && statements[n-1].keyword != "per" && (unicode.IsSpace(first) || first == ')') {
			last := statements[n-1]
			last.body += strings.Repeat("\n", s.line-last.line-strings.Count(last.body, "\n")) + words
			continue
		} else {
			return nil, &Error{s.line, fmt.Sprintf("%.60q is not a definition", words),
				`write NAME = EXPRESSION, let NAME = EXPRESSION, alert NAME = CONDITION or per STEP; indent a line that goes on with the one before`}
		}
		statements = append(statements, s)
	}
	return statements, nil
}

// lineOf finds the line of a character of the body.
func (s *statement) lineOf(position int) int {
	body := []rune(s.body)
	return s.line + strings.Count(string(body[:min(max(position, 0), len(body))]), "\n")
}

// expression is the body on one line.
func (s *statement) expression() string { return strings.Join(strings.Fields(s.body), " ") }

// syntaxHints recognise the usual reasons for which an expression cannot be parsed.
var syntaxHints = []struct {
	pattern    *regexp.Regexp
	suggestion string
}{
	{regexp.MustCompile(`^\s*$`), "write an expression after the =, such as sum(waiting, ranks)"},
	{regexp.MustCompile(`[“”‘’]`), `use straight quotes, as in "solve"`},
	{regexp.MustCompile(`\d\s*%\s*($|[^\s\w(])`), "write a share as a fraction, such as 0.3 for 30%"},
	{regexp.MustCompile(`\d,\d+\s*$`), "write a fraction with a point, such as 0.3"},
	{regexp.MustCompile(`\b\d+\s*(s|ms|us|µs|[kKMG]i?B)\b`), "give times in seconds and sizes in bytes, with no unit, such as 0.2 or 1e6"},
	{regexp.MustCompile(`[^=!<>]=[^=]`), "compare with ==, and give each definition a line of its own"},
}

func (s *statement) parse() (ast.Node, error) {
	config := conf.CreateNew()
	// Overriding these makes their second argument an ordinary one, not a predicate.
	config.Functions = conf.FunctionsTable{"sum": nil, "count": nil}
	tree, err := parser.ParseWithConfig(s.body, config)
	var syntax *exprfile.Error
	if !errors.As(err, &syntax) {
		return tree.Node, err
	}
	mistake := &Error{s.lineOf(syntax.From), syntax.Message, "look for a missing or stray operator, comma or quote"}
	if strings.HasSuffix(syntax.Message, "EOF") {
		mistake.Problem = "the expression ends too early"
	}
	if strings.Count(s.body, "(") != strings.Count(s.body, ")") {
		mistake.Suggestion = "give each ( its ), and indent a line that goes on with the one before"
	}
	for _, hint := range syntaxHints {
		if hint.pattern.MatchString(s.body) {
			mistake.Suggestion = hint.suggestion
			break
		}
	}
	return nil, mistake
}
