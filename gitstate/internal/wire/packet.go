package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The packets without content. go-git's scanner refuses the second.
const (
	flush     = "0000"
	delimiter = "0001"
)

var (
	errCutShort = errors.New("the reply ended early")
	errNotGit   = errors.New("the reply is not from a Git server; check the address")
)

// message builds a request of packet lines.
type message struct{ bytes.Buffer }

func (m *message) line(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	_, _ = fmt.Fprintf(m, "%04x%s\n", len(text)+5, text)
}

// packets reads a reply. Every reply ends with a flush, so the end of the stream is always an error.
type packets struct {
	in       *bufio.Reader
	progress func()
	buffer   []byte
}

func newPackets(in io.Reader, progress func()) *packets {
	return &packets{in: bufio.NewReader(in), progress: progress}
}

// next returns a packet's content, which the following call overwrites, or io.EOF for a flush.
func (p *packets) next() ([]byte, error) {
	for {
		header, err := p.read(4)
		if err != nil {
			return nil, err
		}
		size, err := strconv.ParseUint(string(header), 16, 16)
		switch {
		case err != nil:
			return nil, errNotGit
		case size == 0:
			return nil, io.EOF
		case size <= 4:
			continue
		}
		content, err := p.read(int(size) - 4)
		if text, refused := bytes.CutPrefix(content, []byte("ERR ")); refused {
			return nil, &Refusal{Message: string(text)}
		}
		return content, err
	}
}

func (p *packets) read(size int) ([]byte, error) {
	if cap(p.buffer) < size {
		p.buffer = make([]byte, max(size, 256))
	}
	_, err := io.ReadFull(p.in, p.buffer[:size])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errCutShort
	} else if err != nil {
		return nil, err
	}
	p.progress()
	return p.buffer[:size], nil
}

// lines visits each line up to the next flush.
func (p *packets) lines(visit func(string) error) error {
	for {
		content, err := p.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(strings.TrimSuffix(string(content), "\n")); err != nil {
			return err
		}
	}
}

// bands reads the data of a side-band stream, and skips the lines of negotiation before it.
type bands struct {
	packets *packets
	data    []byte
	started bool
	// notes is the start of what the server said for people.
	notes []byte
	err   error
}

func (b *bands) Read(into []byte) (int, error) {
	for len(b.data) == 0 && b.err == nil {
		content, err := b.packets.next()
		switch {
		case errors.Is(err, io.EOF) && !b.started:
		case err != nil:
			b.err = err
		case content[0] == 1:
			b.data, b.started = content[1:], true
		case content[0] == 2 && len(b.notes) < 4096:
			b.notes = append(b.notes, content[1:]...)
		case content[0] == 3:
			b.err = &Refusal{Message: string(b.notes) + string(content[1:])}
		}
	}
	if len(b.data) == 0 {
		return 0, b.err
	}
	n := copy(into, b.data)
	b.data = b.data[n:]
	return n, nil
}
