package text

import (
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Seconds gives a time to three digits, as in "5.21 s" or "400 ms".
func Seconds(s float64) string {
	switch size := math.Abs(s); {
	case s == 0:
		return "0 s"
	case size >= 0.9995:
		return threeDigits(s) + " s"
	case size >= 0.9995e-3:
		return threeDigits(s*1e3) + " ms"
	case size >= 0.9995e-6:
		return threeDigits(s*1e6) + " us"
	}
	return threeDigits(s*1e9) + " ns"
}

func threeDigits(v float64) string {
	switch size := math.Abs(v); {
	case size >= 99.95:
		return humanize.Commaf(math.Round(v))
	case size >= 9.995:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return strconv.FormatFloat(v, 'f', 2, 64)
}

// Percent gives a share as in "71%" or "2.4%". Rounding never turns some into none, or most into all.
func Percent(share float64) string {
	const noise = 1e-7
	switch p := share * 100; {
	case math.Abs(p) < noise:
		return "0%"
	case p <= -0.05:
		return "-" + Percent(-share)
	case p < 0.05:
		return "<0.1%"
	case p >= 99.95 && p < 100-noise:
		return ">99.9%"
	case p < 9.95 || (p >= 99.5 && p < 99.95):
		return strconv.FormatFloat(p, 'f', 1, 64) + "%"
	default:
		return humanize.Commaf(math.Round(p)) + "%"
	}
}

// Count groups the digits of a number, as in "65,536".
func Count[N ~int | ~int32 | ~int64](n N) string { return humanize.Comma(int64(n)) }

// Plural counts a regular noun, as in "1 rank" or "8 ranks".
func Plural[N ~int | ~int32 | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

// Bytes gives a size in binary units, as in "64 B" or "1.5 GiB".
func Bytes[N ~int | ~int64 | ~uint64 | ~float64](n N) string {
	return humanize.IBytes(uint64(max(n, 0)))
}
