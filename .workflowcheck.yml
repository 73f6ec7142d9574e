# These use pools and caches inside, but give the same result for the same input.
decls:
  (*encoding/json.Decoder).Decode: false
  encoding/json.Marshal: false
  encoding/json.Unmarshal: false
  fmt.Errorf: false
  fmt.Fprintf: false
  fmt.Sprint: false
  fmt.Sprintf: false
