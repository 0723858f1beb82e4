package nsight

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs/readervfs"

	"longpole/internal/table"
)

const (
	// engineMemory holds SQLite's schema, cache and one row. No query sorts or joins, so it needs no temporary files.
	engineMemory = 32 << 20
	headerSize   = 100
	longestText  = 1 << 20
	// null stands for a value, or a whole column, that the export lacks.
	null = math.MinInt64

	exportAgain = "copy or export it again"
)

// database is an export, open for reading. Its methods fail as a table's do, through table.Check.
//
// The file is not trusted. SQLite sees it as immutable bytes, and so can open no other. Only stored columns of
// ordinary tables are read, each row once, so the work is bounded by the file's size.
type database struct {
	ctx     context.Context
	path    string
	content *content
	// handle is the content's name in SQLite's file system.
	handle string
	conn   *sqlite3.Conn
	// ordinary has the lower-case names of the tables and views, and is true for a table with rows of its own.
	ordinary map[string]bool
	// byRow looks up StringIds. rowOf is nil as long as every id has been its row's number.
	byRow *sqlite3.Stmt
	rowOf map[int64]int64
}

// withDatabase opens content for the time of work.
func withDatabase(ctx context.Context, path string, c *content, work func(*database)) error {
	if err := checkLength(path, c); err != nil {
		return err
	}
	db := &database{ctx: ctx, path: path, content: c, handle: rand.Text(), ordinary: map[string]bool{}}
	readervfs.Create(db.handle, c)
	defer readervfs.Delete(db.handle)
	defer db.close()
	return table.Catch(func() error {
		db.open()
		work(db)
		return nil
	})
}

// checkLength tells a cut file from one that is damaged otherwise, by the size in its header.
func checkLength(path string, c *content) error {
	var header [headerSize]byte
	n, err := c.ReadAt(header[:], 0)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%s cannot be read: %w", path, err)
	case !Recognises(header[:n]):
		return fmt.Errorf("%s has changed, and is no longer an SQLite database", path)
	}
	if declaredSize(header[:]) > c.size {
		return cutShort(path)
	}
	return nil
}

func declaredSize(header []byte) int64 {
	pageSize := int64(binary.BigEndian.Uint16(header[16:]))
	if pageSize == 1 {
		pageSize = 1 << 16
	}
	return max(headerSize, pageSize*int64(binary.BigEndian.Uint32(header[28:])))
}

func cutShort(path string) error {
	return fmt.Errorf("%s is cut short, and a part of a database cannot be read: %s", path, exportAgain)
}

func (db *database) open() {
	db.call(func() (err error) {
		db.conn, err = sqlite3.OpenContext(sqlite3.WithMaxMemory(db.ctx, engineMemory), "file:"+db.handle+"?vfs=reader&mode=ro&immutable=1")
		if err != nil {
			return err
		}
		db.conn.SetInterrupt(db.ctx)
		db.conn.Limit(sqlite3.LIMIT_LENGTH, longestText)
		for _, feature := range []sqlite3.DBConfig{sqlite3.DBCONFIG_ENABLE_VIEW, sqlite3.DBCONFIG_ENABLE_TRIGGER, sqlite3.DBCONFIG_TRUSTED_SCHEMA} {
			if _, err := db.conn.Config(feature, false); err != nil {
				return err
			}
		}
		return db.conn.Exec("PRAGMA cell_size_check = ON")
	})
	for schema := db.prepare("SELECT type, name, rootpage FROM sqlite_schema"); db.step(schema); {
		if kind := db.text(schema, 0); kind == "table" || kind == "view" {
			db.ordinary[strings.ToLower(db.text(schema, 1))] = kind == "table" && schema.ColumnInt64(2) > 0
		}
	}
	if !db.has(stringTable) {
		table.Check(fmt.Errorf("%s is an SQLite database, but no export of Nsight Systems, as it lacks the table %s", db.path, stringTable))
	}
}

func (db *database) close() {
	if db.conn == nil {
		return
	}
	// It was only read.
	_ = trap(func() error {
		var open []*sqlite3.Stmt
		for stmt := range db.conn.Stmts() {
			open = append(open, stmt)
		}
		for _, stmt := range open {
			_ = stmt.Close()
		}
		return nil
	})
	_ = trap(db.conn.Close)
}

// trap turns the panic with which the engine runs out of memory into an error.
func trap(work func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = sqlite3.NOMEM
		}
	}()
	return work()
}

// call runs a function of the engine. It gives only the code of an error, as the message may quote the file.
func (db *database) call(work func() error) {
	err := trap(work)
	if err == nil {
		return
	}
	table.Check(db.ctx.Err())
	if db.content.failure != nil {
		table.Check(fmt.Errorf("%s cannot be read: %w", db.path, db.content.failure))
	}
	code := sqlite3.CORRUPT
	errors.As(err, &code)
	db.damaged(strings.TrimPrefix(code.Error(), "sqlite3: "))
}

func (db *database) damaged(why string) {
	table.Check(fmt.Errorf("%s is damaged (%s): %s", db.path, why, exportAgain))
}

func (db *database) prepare(query string) (stmt *sqlite3.Stmt) {
	db.call(func() (err error) {
		stmt, _, err = db.conn.Prepare(query)
		return err
	})
	return stmt
}

func (db *database) step(stmt *sqlite3.Stmt) (more bool) {
	db.call(func() error {
		more = stmt.Step()
		return stmt.Err()
	})
	return more
}

func (db *database) text(stmt *sqlite3.Stmt, column int) (text string) {
	db.call(func() error {
		text = stmt.ColumnText(column)
		return stmt.Err()
	})
	return text
}

// has reports whether there is a table, and refuses anything else of its name.
func (db *database) has(name string) bool {
	ordinary, exists := db.ordinary[strings.ToLower(name)]
	if exists && !ordinary {
		db.damaged(name + " is not an ordinary table")
	}
	return exists
}

// selection is the start of a query for the row's number and some columns. One that ends in "?" may be absent.
func (db *database) selection(name, columns string) string {
	stored := map[string]bool{}
	for info := db.prepare("PRAGMA table_xinfo(" + name + ")"); db.step(info); {
		if stored[strings.ToLower(db.text(info, 1))] = true; info.ColumnInt64(6) != 0 {
			db.damaged(name + " has a computed column")
		}
	}
	selected := []string{"_rowid_"}
	for column := range strings.FieldsSeq(columns) {
		switch column, optional := strings.CutSuffix(column, "?"); {
		case stored[strings.ToLower(column)]:
			selected = append(selected, "["+column+"]")
		case optional:
			selected = append(selected, "NULL")
		default:
			table.Check(fmt.Errorf("%s lacks the column %s of %s: export it again with a newer Nsight Systems", db.path, column, name))
		}
	}
	return "SELECT " + strings.Join(selected, ", ") + " FROM " + name + " NOT INDEXED"
}

// row is the current one of a table. Columns count from 0, as they were asked for.
type row struct {
	db     *database
	table  string
	stmt   *sqlite3.Stmt
	number int64
}

// each visits the rows of a table, if there is one.
func (db *database) each(name, columns string, visit func(*row)) {
	if !db.has(name) {
		return
	}
	r := &row{db: db, table: name, stmt: db.prepare(db.selection(name, columns)), number: null}
	for db.step(r.stmt) {
		// Pages that are linked more than once could make a small file endless.
		before := r.number
		if r.number = r.stmt.ColumnInt64(0); r.number <= before {
			db.damaged("the rows of " + name + " are out of order")
		}
		visit(r)
	}
}

func (r *row) integer(column int) int64 {
	switch r.stmt.ColumnType(column + 1) {
	case sqlite3.NULL:
		return null
	case sqlite3.INTEGER, sqlite3.FLOAT:
	default:
		r.db.damaged(fmt.Sprintf("row %d of %s has text in place of a number", r.number, r.table))
	}
	return r.stmt.ColumnInt64(column + 1)
}

func (r *row) text(column int) string { return r.db.text(r.stmt, column+1) }

// lookUp reads one string, and is empty if there is none of that id. The others, which hold the environment, stay unread.
func (db *database) lookUp(id int64) string {
	if db.byRow == nil {
		db.byRow = db.prepare(db.selection(stringTable, "id value") + " WHERE _rowid_ = ?")
		db.each(stringTable, "id", func(r *row) {
			if id := r.integer(0); id != r.number {
				if db.rowOf == nil {
					db.rowOf = map[int64]int64{}
				}
				db.rowOf[id] = r.number
			}
		})
	}
	number, moved := db.rowOf[id]
	if !moved {
		number = id
	}
	db.call(func() error { return errors.Join(db.byRow.Reset(), db.byRow.BindInt64(1, number)) })
	if !db.step(db.byRow) || db.byRow.ColumnInt64(1) != id {
		return ""
	}
	return db.text(db.byRow, 2)
}
