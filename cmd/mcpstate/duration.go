package main

import (
	"errors"
	"math"
	"regexp"
	"time"
)

// A durationFlag is a [time.Duration] that is not negative, and may start with
// days of 24 hours.
type durationFlag time.Duration

var leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)

func (f *durationFlag) Type() string { return "duration" }

func (f *durationFlag) String() string {
	if *f == 0 {
		return "0" // which help does not show as a default
	}
	return time.Duration(*f).String()
}

func (f *durationFlag) Set(text string) error {
	days := "0"
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, text = match[1], "0"+match[2]
	}
	hours, daysErr := time.ParseDuration(days + "h")
	rest, err := time.ParseDuration(text)
	if daysErr != nil || err != nil || rest < 0 || hours > (math.MaxInt64-rest)/24 {
		return errors.New("it is not a length of time such as 90s, 15m, 12h, 7d or 1d12h")
	}
	*f = durationFlag(24*hours + rest)
	return nil
}
