//go:build !linux

package storage

func checkQuota(string, int64) error { return nil }
