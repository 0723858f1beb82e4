// A hash table of structures that start with an entry. Keys may repeat.
#pragma once
#include "recorder.h"

struct entry {
    uint64_t key;
    struct entry *next;
};

struct table {
    struct entry **buckets, *first_bucket;
    size_t mask, count;
};

static inline struct entry **table_bucket(struct table *table, uint64_t key) {
    return table->buckets ? &table->buckets[mix(0, key) & table->mask] : &table->first_bucket;
}

static inline void *table_find(struct table *table, uint64_t key) {
    struct entry *entry = *table_bucket(table, key);
    while (entry && entry->key != key) entry = entry->next;
    return entry;
}

// Without memory to grow, the table only gets slower.
static inline void table_grow(struct table *table) {
    struct table grown = {.mask = 4 * table->count + 3, .count = table->count};
    while (grown.mask & (grown.mask + 1)) grown.mask |= grown.mask >> 1;
    if (!(grown.buckets = calloc(grown.mask + 1, sizeof *grown.buckets))) return;
    for (size_t i = 0; i <= table->mask; i++) {
        for (struct entry *entry = table->buckets ? table->buckets[i] : table->first_bucket, *next; entry; entry = next) {
            struct entry **bucket = table_bucket(&grown, entry->key);
            next = entry->next;
            entry->next = *bucket;
            *bucket = entry;
        }
    }
    free(table->buckets);
    *table = grown;
}

static inline void table_add(struct table *table, struct entry *entry, uint64_t key) {
    if (++table->count > table->mask) table_grow(table);
    struct entry **bucket = table_bucket(table, key);
    *entry = (struct entry){key, *bucket};
    *bucket = entry;
}

// Removes and returns an entry with the key, or NULL.
static inline void *table_take(struct table *table, uint64_t key) {
    struct entry **link = table_bucket(table, key);
    while (*link && (*link)->key != key) link = &(*link)->next;
    struct entry *entry = *link;
    if (entry) {
        *link = entry->next;
        table->count--;
    }
    return entry;
}
