package table

import "longpole/internal/table/flatmap"

// lineCache keeps short stretches of blobs. Where all ranks send to all, each pair has a block of a row or two, beside
// the same sender's block for the next rank. A system call for each would cost more than all else that is done with it.
type lineCache struct {
	// smallReads counts the blocks so far. A task with few does without the cache.
	smallReads int
	index      flatmap.Map
	// lines are evicted in turn, from hand on.
	lines []line
	hand  int
}

type line struct {
	key int64
	// data reaches into the next line, so that it holds the whole of each small block that starts in it.
	data []byte
}

const (
	lineBytes, smallBlock = 1 << 10, 192
	fewSmallReads         = 1 << 12
)

// readBlock returns bytes that are valid until the inbox is read again.
func (in *Inbox) readBlock(ref *blockRef) []byte {
	blob := in.blobs[ref.Blob]
	if _, lends := blob.(MemoryBlob); lends || blob == nil || ref.Length > smallBlock {
		return in.read(ref.Blob, ref.Offset, ref.Length)
	}
	c := &in.lines
	if c.smallReads++; c.smallReads < fewSmallReads {
		return in.read(ref.Blob, ref.Offset, ref.Length)
	}
	key, start := ref.Blob<<40|ref.Offset/lineBytes, ref.Offset%lineBytes
	at := c.index.Get(key)
	if at < 0 {
		in.ws.Poll()
		at = c.admit(key, in.ws.sharePages()*pageBytes/(lineBytes+smallBlock))
		data := c.lines[at].data[:lineBytes+smallBlock]
		n, _ := blob.ReadAt(data, ref.Offset-start) // The blob may end here. If the block is cut, reading it alone says why.
		c.lines[at].data = data[:n]
	}
	if data := c.lines[at].data; start+ref.Length <= int64(len(data)) {
		return data[start:][:ref.Length]
	}
	return in.read(ref.Blob, ref.Offset, ref.Length)
}

func (c *lineCache) admit(key int64, most int) int64 {
	at := len(c.lines)
	if at < most {
		c.lines = append(c.lines, line{data: make([]byte, lineBytes+smallBlock)})
	} else {
		at, c.hand = c.hand, (c.hand+1)%most
		c.index.Take(c.lines[at].key)
	}
	c.lines[at].key = key
	c.index.Put(key, int64(at))
	return int64(at)
}
