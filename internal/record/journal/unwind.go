package journal

import (
	"slices"
	"sort"

	"longpole/internal/record/symbols"
)

// The recorder cannot unwind a thread that is blocked, nor code without unwind tables. It lists the words of
// such a stack that point to code or up the stack, and they are unwound here. That is done on x86-64 only.

const maxWords = 4096

// stackWords is the last listing of a stack, from its end down to pointer.
type stackWords struct {
	end, pointer uint64
	words        []stackWord
}

// A stackWord lies so many words below the end.
type stackWord struct{ depth, value uint64 }

// wordsRecord changes a listing: it keeps the first words, and adds others.
type wordsRecord struct {
	end, pointer uint64
	shared       int
	added        []stackWord
}

func readWords(c *cursor) wordsRecord {
	r := wordsRecord{end: c.number(), pointer: c.number(), shared: c.upTo(maxWords)}
	for range c.upTo(maxWords - r.shared) {
		r.added = append(r.added, stackWord{c.number(), c.number()})
	}
	return r
}

// apply forgets the listing if an earlier part of it was lost, as in a pause.
func (w *stackWords) apply(r wordsRecord) {
	if r.shared > len(w.words) {
		*w = stackWords{}
		return
	}
	w.end, w.pointer, w.words = r.end, r.pointer, append(w.words[:r.shared], r.added...)
}

func (w *stackWords) address(i int) uint64 { return w.end&^7 - 8*w.words[i].depth }

// above counts the words that lie at or above an address.
func (w *stackWords) above(address uint64) int {
	return sort.Search(len(w.words), func(i int) bool { return w.address(i) < address })
}

// at is 0 for a word that was not listed.
func (w *stackWords) at(address uint64) uint64 {
	if i := w.above(address) - 1; i >= 0 && w.address(i) == address {
		return w.words[i].value
	}
	return 0
}

// unwindStep is what a module's file says of the instruction before an address.
type unwindStep struct {
	symbols.Frame
	// function is where it begins, or 0. callee is likewise the target of a direct call.
	function, callee uint64
	isCall           bool
}

func (j *rankJournal) stepAt(address uint64) (unwindStep, *module) {
	at := j.mappingOf(address - 1)
	if at == nil {
		return unwindStep{}, nil
	}
	m, address := at.module, address-at.bias
	step, known := m.unwinding[address]
	if file := j.f.names.symbolsOf(m); !known && file != nil {
		step.Frame = file.Frame(address - 1)
		if start, found := file.Start(address - 1); found {
			step.function = start
		}
		step.callee, step.isCall = file.CallBefore(address)
		m.unwinding[address] = step
	}
	return step, m
}

// unwinder finds the callers of a frame.
type unwinder struct {
	j     *rankJournal
	stack *stackWords
	// chain has the return addresses so far, and budget how many more frames may be tried.
	chain  []uint64
	budget int
}

// callers lists the return addresses above the frame at a listing's pointer, from the outermost on. It fails unless they reach the thread's start.
func (j *rankJournal) callers(address uint64, stack *stackWords) ([]uint64, bool) {
	u := unwinder{j: j, stack: stack, budget: 16 * maxDepth}
	found := len(stack.words) > 0 && u.climb(address, stack.pointer, 0)
	slices.Reverse(u.chain)
	return u.chain, found
}

// climb adds the callers of a frame. Its frame pointer is 0 if unknown.
func (u *unwinder) climb(address, pointer, framePointer uint64) bool {
	step, m := u.j.stepAt(address)
	switch {
	case step.Base == symbols.Outermost:
		return true
	case step.Base == symbols.StackPointer:
		return u.returnFrom(step, pointer+uint64(step.Offset), framePointer)
	case step.Base == symbols.FramePointer && framePointer >= pointer && u.returnFrom(step, framePointer+uint64(step.Offset), 0):
		return true
	}
	// The frame's size is unknown, and it may hold the stale return addresses of earlier calls. A call of
	// this very function is surely the one. Others may have come through a pointer or a tail call.
	for _, surely := range [...]bool{true, false} {
		for i := u.stack.above(pointer) - 1; i >= 0 && u.budget > 0; i-- {
			call, in := u.j.stepAt(u.stack.words[i].value)
			direct := call.callee != 0 && step.function != 0
			calls := direct && in == m && call.callee == step.function
			if call.isCall && (surely && calls || !surely && !direct) && u.returnFrom(step, u.stack.address(i)+8, 0) {
				return true
			}
		}
	}
	return false
}

// returnFrom goes on in the caller that has a stack pointer.
func (u *unwinder) returnFrom(step unwindStep, pointer, framePointer uint64) bool {
	address := u.stack.at(pointer - 8)
	if call, _ := u.j.stepAt(address); !call.isCall || u.budget <= 0 || len(u.chain) == maxDepth/2 {
		return false
	}
	if step.SavedFramePointer != 0 {
		framePointer = u.stack.at(pointer + uint64(step.SavedFramePointer))
	}
	u.chain, u.budget = append(u.chain, address), u.budget-1
	if u.climb(address, pointer, framePointer) {
		return true
	}
	u.chain = u.chain[:len(u.chain)-1]
	return false
}
