package table

// Bytes is a topic whose blocks hold what is encoded already, and no rows.
type Bytes = Topic[byte]

// PutBytes adds a block to the table at an address.
func PutBytes(t Bytes, o *Outbox, at Address, block []byte) {
	if len(block) == 0 {
		return
	}
	o.index[at.Shard] = append(o.index[at.Shard], blockRef{Topic: t.numberIn(o), To: at.To, From: at.From, Offset: o.size(), Length: int64(len(block))})
	o.buffer = append(o.buffer, block...)
	o.flushIfFull()
}

// EachBytes visits the blocks of a table in order. A block is valid until the inbox is read again.
func EachBytes(t Bytes, in *Inbox, to int64, visit func(block []byte)) {
	for _, ref := range t.blocks(in, to) {
		visit(in.read(ref.Blob, ref.Offset, ref.Length))
	}
}
