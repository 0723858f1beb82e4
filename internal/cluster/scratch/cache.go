package scratch

import (
	"container/list"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	blockSize         = 256 << 10
	defaultCacheBytes = 1 << 30
	// maxCachedBlobs is more than a job of 4,096 shards reads in any stage.
	maxCachedBlobs = 1 << 15
	// cacheIdleTime empties the caches of workers, which are not told when a job ends.
	cacheIdleTime = 10 * time.Second
)

type blobKey struct{ job, name string }

type blockKey struct {
	blob  *stored
	index int64
}

// slot is where in the cache's file a block is.
type slot struct {
	block  blockKey
	offset int64
}

// A cache keeps the blocks that were read last. It is a file, because a serial stage
// reads at thousands of places in turn, and a block for each outgrows its memory.
type cache struct {
	dir      string
	capacity int

	mutex  sync.Mutex
	blobs  map[blobKey]*stored
	blocks map[blockKey]*list.Element
	// recent holds each *slot, the last used first.
	recent list.List
	// file has no name, so that not even a kill leaves it behind.
	file *os.File
	// idle is set while the cache holds anything, and used if it was since the timer started.
	idle *time.Timer
	used bool
}

func newCache(dir string, size int64) *cache {
	return &cache{dir: dir, capacity: int(max(1, size/blockSize)), blobs: map[blobKey]*stored{}, blocks: map[blockKey]*list.Element{}}
}

// use locks the cache.
func (c *cache) use() {
	c.mutex.Lock()
	if c.used = true; c.idle == nil {
		c.idle = time.AfterFunc(cacheIdleTime, c.expire)
	}
}

func (c *cache) expire() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.used {
		c.used = false
		c.idle.Reset(cacheIdleTime)
		return
	}
	c.idle = nil
	c.empty()
}

func (c *cache) empty() {
	c.blobs, c.blocks = map[blobKey]*stored{}, map[blockKey]*list.Element{}
	c.recent.Init()
	if c.file != nil {
		_ = c.file.Close() // Nothing in it is needed.
		c.file = nil
	}
}

func (c *cache) blob(key blobKey) *stored {
	c.use()
	defer c.mutex.Unlock()
	return c.blobs[key]
}

// addBlob returns an earlier entry if there is one, so that readers share its blocks.
func (c *cache) addBlob(key blobKey, blob *stored) *stored {
	c.use()
	defer c.mutex.Unlock()
	if earlier := c.blobs[key]; earlier != nil {
		return earlier
	}
	if len(c.blobs) == maxCachedBlobs {
		clear(c.blobs)
	}
	c.blobs[key] = blob
	return blob
}

func (c *cache) forgetBlob(key blobKey) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.blobs, key)
}

func (c *cache) forget(gone func(blobKey) bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.blobs, func(key blobKey, _ *stored) bool { return gone(key) })
	if len(c.blobs) == 0 {
		c.empty()
	}
}

// read reports whether the block was there.
func (c *cache) read(block blockKey, into []byte, skip int64) (bool, error) {
	c.use()
	defer c.mutex.Unlock()
	element := c.blocks[block]
	if element == nil {
		return false, nil
	}
	c.recent.MoveToFront(element)
	_, err := c.file.ReadAt(into, slotOf(element).offset+skip)
	return true, c.explain(err)
}

// span is how many blocks to fetch from a missing one on: as many as are cached just before it, up to limit.
func (c *cache) span(block blockKey, limit int64) int64 {
	c.use()
	defer c.mutex.Unlock()
	has := func(distance int64) bool { return c.blocks[blockKey{block.blob, block.index + distance}] != nil }
	n := int64(1)
	for n < limit && has(-n) && has(-n-1) && !has(n) {
		n++
	}
	return n
}

// add keeps the blocks in data, which starts with first.
func (c *cache) add(first blockKey, data []byte) error {
	c.use()
	defer c.mutex.Unlock()
	if c.file == nil {
		file, err := os.CreateTemp(c.dir, "longpole-cache-")
		if err != nil {
			return c.explain(err)
		}
		if err := os.Remove(file.Name()); err != nil {
			return c.explain(errors.Join(err, file.Close()))
		}
		c.file = file
	}
	block := first
	for content := range slices.Chunk(data, blockSize) {
		if c.blocks[block] == nil {
			element := c.vacate()
			if _, err := c.file.WriteAt(content, slotOf(element).offset); err != nil {
				return c.explain(err)
			}
			slotOf(element).block, c.blocks[block] = block, element
		}
		block.index++
	}
	return nil
}

// vacate returns an empty slot at the front.
func (c *cache) vacate() *list.Element {
	if c.recent.Len() < c.capacity {
		return c.recent.PushFront(&slot{offset: int64(c.recent.Len()) * blockSize})
	}
	oldest := c.recent.Back()
	delete(c.blocks, slotOf(oldest).block)
	slotOf(oldest).block = blockKey{}
	c.recent.MoveToFront(oldest)
	return oldest
}

func slotOf(element *list.Element) *slot { return element.Value.(*slot) } //nolint:forcetypeassert // The list holds nothing else.

func (c *cache) explain(err error) error {
	if err != nil {
		return fmt.Errorf("cannot cache scratch data in %s; free space there or set TMPDIR: %w", c.dir, err)
	}
	return nil
}
