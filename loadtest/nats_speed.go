package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// natsSpeed is the seconds for a round trip, and the bytes a second in large messages.
type natsSpeed struct{ trip, rate float64 }

// measureNATS times two clients of a server over loopback.
func measureNATS() (speed natsSpeed, err error) {
	const patience, trips, bursts, burst, packet = 10 * time.Second, 2000, 40, 64, 256 << 10
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true})
	if err != nil {
		return speed, err
	}
	defer s.Shutdown()
	if s.Start(); !s.ReadyForConnections(patience) {
		return speed, errors.New("NATS does not start")
	}
	var ends [2]*nats.Conn
	for i := range ends {
		if ends[i], err = nats.Connect(s.ClientURL()); err != nil {
			return speed, err
		}
		defer ends[i].Close()
	}
	_, err = ends[1].Subscribe("echo", func(msg *nats.Msg) { _ = msg.Respond(nil) }) // Only a request has somebody to answer.
	err = errors.Join(err, ends[1].Flush())
	timed := func(count int, before func()) (each series) {
		for i := 0; i < count && err == nil; i++ {
			began := time.Now()
			if before(); err == nil {
				_, err = ends[0].Request("echo", nil, patience)
			}
			each = append(each, time.Since(began).Seconds())
		}
		return each
	}
	data := make([]byte, packet)
	alone, afterBursts := timed(trips, func() {}), timed(bursts, func() {
		for i := 0; i < burst && err == nil; i++ {
			err = ends[0].Publish("echo", data)
		}
	})
	if err != nil {
		return speed, fmt.Errorf("timing NATS: %w", err)
	}
	return natsSpeed{alone.median(), burst * packet / afterBursts.median()}, nil
}
