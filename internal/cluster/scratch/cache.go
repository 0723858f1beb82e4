package scratch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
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

// A cache keeps the blocks that were read last. It is a file, because a serial stage
// reads at thousands of places in turn, and a block for each outgrows its memory.
type cache struct {
	dir      string
	capacity int

	mutex sync.Mutex
	blobs *simplelru.LRU[blobKey, *stored]
	// blocks has the offset of each in the file, which they fill without gaps.
	blocks *simplelru.LRU[blockKey, int64]
	// file has no name, so that not even a kill leaves it behind.
	file *os.File
	// idle is set while the cache holds anything, and used if it was since the timer started.
	idle *time.Timer
	used bool
}

func newCache(dir string, size int64) *cache {
	c := &cache{dir: dir, capacity: int(max(1, size/blockSize))}
	c.empty()
	return c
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
	c.blobs, _ = simplelru.NewLRU[blobKey, *stored](maxCachedBlobs, nil) // It fails only for a size below 1.
	c.blocks, _ = simplelru.NewLRU[blockKey, int64](c.capacity, nil)
	if c.file != nil {
		_ = c.file.Close() // Nothing in it is needed.
		c.file = nil
	}
}

func (c *cache) blob(key blobKey) *stored {
	c.use()
	defer c.mutex.Unlock()
	blob, _ := c.blobs.Get(key)
	return blob
}

// addBlob returns an earlier entry if there is one, so that readers share its blocks.
func (c *cache) addBlob(key blobKey, blob *stored) *stored {
	c.use()
	defer c.mutex.Unlock()
	if earlier, cached := c.blobs.Get(key); cached {
		return earlier
	}
	c.blobs.Add(key, blob)
	return blob
}

func (c *cache) forgetBlob(key blobKey) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.blobs.Remove(key)
}

func (c *cache) forget(gone func(blobKey) bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, key := range c.blobs.Keys() {
		if gone(key) {
			c.blobs.Remove(key)
		}
	}
	if c.blobs.Len() == 0 {
		c.empty()
	}
}

// read reports whether the block was there.
func (c *cache) read(block blockKey, into []byte, skip int64) (bool, error) {
	c.use()
	defer c.mutex.Unlock()
	offset, cached := c.blocks.Get(block)
	if !cached {
		return false, nil
	}
	_, err := c.file.ReadAt(into, offset+skip)
	return true, c.explain(err)
}

// span is how many blocks to fetch from a missing one on: as many as are cached just before it, up to limit.
func (c *cache) span(block blockKey, limit int64) int64 {
	c.use()
	defer c.mutex.Unlock()
	has := func(distance int64) bool { return c.blocks.Contains(blockKey{block.blob, block.index + distance}) }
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
		if !c.blocks.Contains(block) {
			offset := int64(c.blocks.Len()) * blockSize
			if c.blocks.Len() == c.capacity {
				_, offset, _ = c.blocks.RemoveOldest()
			}
			if _, err := c.file.WriteAt(content, offset); err != nil {
				c.empty() // or it would have a gap
				return c.explain(err)
			}
			c.blocks.Add(block, offset)
		}
		block.index++
	}
	return nil
}

func (c *cache) explain(err error) error {
	if err != nil {
		return fmt.Errorf("cannot cache scratch data in %s; free space there or set TMPDIR: %w", c.dir, err)
	}
	return nil
}
