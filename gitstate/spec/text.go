package spec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// Text gives a file's content as UTF-8 with LF line ends and no byte order mark,
// however it was saved. The result may share memory with data. The error is a Problem.
func Text(file string, data []byte) ([]byte, error) {
	text, whole := data, true
	width, order := encodingOf(data)
	if width > 1 {
		text, whole = narrow(data, width, order)
	}
	text = bytes.TrimLeft(text, "\ufeff")
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	fault := func(offset int, cause string) error {
		return Problem{Position: Position{File: file, Line: lineAt(text, offset)}, Message: cause + "; save the file as UTF-8"}
	}
	if !whole {
		return nil, fault(len(text), fmt.Sprintf("the UTF-%d text is damaged", 8*width))
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, fault(at, "a zero byte is not text")
	}
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return nil, fault(at, fmt.Sprintf("byte 0x%02X is not valid UTF-8", text[at]))
		}
		at += size
	}
	return text, nil
}

// Credential gives a token, key or certificate as it was meant, however an editor or a shell saved it:
// as Text does, and without the white space around it. What is not text loses only that white space.
func Credential(data []byte) string {
	if text, err := Text("", data); err == nil {
		data = text
	}
	return string(bytes.TrimSpace(data))
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// encodingOf gives the bytes per code unit, from a byte order mark or from the zeros around a first ASCII character.
func encodingOf(data []byte) (int, binary.ByteOrder) {
	for _, width := range []int{4, 2} {
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			if len(data) < width {
				continue
			}
			if first := codeUnit(data, width, order); first == 0xFEFF || first > 0 && first < utf8.RuneSelf {
				return width, order
			}
		}
	}
	return 1, nil
}

func codeUnit(data []byte, width int, order binary.ByteOrder) rune {
	if width == 2 {
		return rune(order.Uint16(data))
	}
	return rune(order.Uint32(data))
}

// narrow converts to UTF-8 up to the first damage, which a replacing decoder would hide.
func narrow(data []byte, width int, order binary.ByteOrder) (text []byte, whole bool) {
	for ; len(data) >= width; data = data[width:] {
		r := codeUnit(data, width, order)
		if width == 2 && utf16.IsSurrogate(r) && len(data) >= 4 {
			data = data[2:]
			if r = utf16.DecodeRune(r, codeUnit(data, width, order)); r == utf8.RuneError {
				return text, false
			}
		}
		if !utf8.ValidRune(r) {
			return text, false
		}
		text = utf8.AppendRune(text, r)
	}
	return text, len(data) == 0
}
