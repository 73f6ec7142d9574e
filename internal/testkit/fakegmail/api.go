package fakegmail

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"html"
	"maps"
	"net/http"
	"net/mail"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

var (
	notFound = &Fault{Status: http.StatusNotFound, Reason: "notFound"}
	invalid  = &Fault{Status: http.StatusBadRequest, Reason: "invalidArgument"}
)

func decimal[T int | int64 | uint64](n T) string { return strconv.FormatInt(int64(n), 10) }

func (s *Server) profile(*http.Request) (any, *Fault) {
	return object{"emailAddress": Mailbox, "historyId": decimal(s.historyID)}, nil
}

func (s *Server) labels(*http.Request) (any, *Fault) {
	return object{"labels": []object{{"id": "INBOX", "name": "INBOX"}, {"id": "Label_7", "name": "Invoices"}}}, nil
}

// page returns a reply that holds, under key, the page of messages that r asks for.
func page(r *http.Request, messages []*message, key string, format func(*message) object) (object, *Fault) {
	size, err := strconv.Atoi(r.FormValue("maxResults"))
	if err != nil {
		size = 100
	}
	if token := r.FormValue("pageToken"); token != "" {
		i := slices.IndexFunc(messages, func(m *message) bool { return "at-"+m.id == token })
		if i < 0 {
			return nil, invalid
		}
		messages = messages[i:]
	}
	reply := object{}
	size = min(size, 500)
	if len(messages) > size {
		reply["nextPageToken"], messages = "at-"+messages[size].id, messages[:size]
	}
	var items []object
	for _, m := range messages {
		items = append(items, format(m))
	}
	if items != nil {
		reply[key] = items
	}
	return reply, nil
}

func (s *Server) history(r *http.Request) (any, *Fault) {
	start, err := strconv.ParseUint(r.FormValue("startHistoryId"), 10, 64)
	if err != nil {
		return nil, invalid
	}
	if start < s.forgotten || start > s.historyID {
		return nil, notFound
	}
	later := s.messages[sort.Search(len(s.messages), func(i int) bool { return s.messages[i].added > start }):]
	reply, fault := page(r, later, "history", func(m *message) object {
		return object{"id": decimal(m.added), "messages": []object{{"id": m.id, "threadId": m.Thread}},
			"messagesAdded": []object{{"message": object{"id": m.id, "threadId": m.Thread, "labelIds": m.firstLabels}}}}
	})
	if fault == nil {
		reply["historyId"] = decimal(s.historyID) // on every page, as Gmail does
	}
	return reply, fault
}

func (s *Server) list(r *http.Request) (any, *Fault) {
	after, before := time.Time{}, s.now().Add(time.Hour)
	for term := range strings.FieldsSeq(r.FormValue("q")) {
		operator, value, _ := strings.Cut(term, ":")
		seconds, err := strconv.ParseInt(value, 10, 64)
		switch {
		case err == nil && operator == "after":
			after = time.Unix(seconds, 0)
		case err == nil && operator == "before":
			before = time.Unix(seconds, 0)
		default:
			return nil, invalid
		}
	}
	if indexed := s.now().Add(-s.searchLag); r.FormValue("q") != "" && indexed.Before(before) {
		before = indexed
	}
	var found []*message
	for _, m := range slices.Backward(s.messages) {
		hidden := r.FormValue("includeSpamTrash") != "true" && (slices.Contains(m.Labels, "SPAM") || slices.Contains(m.Labels, "TRASH"))
		lacksLabel := slices.ContainsFunc(r.Form["labelIds"], func(label string) bool { return !slices.Contains(m.Labels, label) })
		if !m.deleted && !hidden && !lacksLabel && m.received.After(after) && m.received.Before(before) {
			found = append(found, m)
		}
	}
	return page(r, found, "messages", func(m *message) object { return object{"id": m.id, "threadId": m.Thread} })
}

// get serves only metadata, so that a client that reads bodies fails.
func (s *Server) get(r *http.Request) (any, *Fault) {
	m := s.byID[r.PathValue("id")]
	isRaw := r.FormValue("format") == "raw"
	if !isRaw && (r.FormValue("format") != "metadata" || len(r.Form["metadataHeaders"]) == 0) {
		return nil, invalid
	}
	if m == nil || m.deleted {
		return nil, notFound
	}
	if isRaw {
		return object{"id": m.id, "raw": base64.URLEncoding.EncodeToString([]byte("Subject: " + m.Subject + "\r\n\r\n" + m.Body))}, nil
	}
	all := map[string]string{"From": m.From, "To": Mailbox, "Subject": m.Subject, "Date": m.received.Format(time.RFC1123Z)}
	maps.Copy(all, m.Headers)
	var headers []object
	for name, value := range all {
		if slices.ContainsFunc(r.Form["metadataHeaders"], func(wanted string) bool { return strings.EqualFold(wanted, name) }) {
			headers = append(headers, object{"name": name, "value": value})
		}
	}
	return object{"id": m.id, "threadId": m.Thread, "labelIds": m.Labels, "snippet": html.EscapeString(m.Snippet),
		"historyId": decimal(m.modified), "internalDate": decimal(m.received.UnixMilli()), "payload": object{"headers": headers}}, nil
}

func (s *Server) createDraft(r *http.Request) (any, *Fault) {
	var draft struct{ Message struct{ Raw string } }
	if json.NewDecoder(r.Body).Decode(&draft) != nil {
		return nil, invalid
	}
	raw, err := base64.URLEncoding.DecodeString(draft.Message.Raw)
	if err != nil {
		return nil, invalid
	}
	parsed, err := mail.ReadMessage(bytes.NewReader(raw))
	if err != nil {
		return nil, invalid
	}
	headers := map[string]string{}
	for name := range parsed.Header {
		headers[name] = parsed.Header.Get(name)
	}
	m := s.add(Mail{Labels: []string{"DRAFT"}, Headers: headers})
	m.raw, s.drafts["r-"+m.id] = raw, m
	return object{"id": "r-" + m.id, "message": object{"id": m.id}}, nil
}

func (s *Server) getDraft(r *http.Request) (any, *Fault) {
	if m := s.drafts[r.PathValue("id")]; m != nil {
		return object{"id": r.PathValue("id"), "message": object{"id": m.id, "labelIds": m.Labels}}, nil
	}
	return nil, notFound
}

// sendDraft turns a draft into a new message, which gets a new Message-ID.
func (s *Server) sendDraft(r *http.Request) (any, *Fault) {
	var request struct{ ID string }
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		return nil, invalid
	}
	draft := s.drafts[request.ID]
	if draft == nil {
		return nil, notFound
	}
	if !slices.Contains(draft.Labels, "DRAFT") {
		return nil, invalid
	}
	delete(s.drafts, request.ID)
	draft.deleted = true
	labels, headers := []string{"SENT"}, maps.Clone(draft.Headers)
	if strings.Contains(headers["To"], Mailbox) {
		labels = append(labels, "INBOX")
	}
	headers["Message-Id"] = "<CA" + draft.id + "@mail.gmail.com>"
	m := s.add(Mail{Labels: labels, Headers: headers})
	if s.keepsSentDrafts {
		s.drafts[request.ID] = m
	}
	m.raw = bytes.Replace(draft.raw, []byte(draft.Headers["Message-Id"]), []byte(headers["Message-Id"]), 1)
	return object{"id": m.id, "threadId": m.Thread, "labelIds": labels}, nil
}

func (s *Server) watch(r *http.Request) (any, *Fault) {
	var request struct{ TopicName string }
	if json.NewDecoder(r.Body).Decode(&request) != nil || !strings.HasPrefix(request.TopicName, "projects/test/topics/") {
		return nil, invalid
	}
	s.topic = request.TopicName
	return object{"historyId": decimal(s.historyID), "expiration": decimal(s.now().Add(7 * 24 * time.Hour).UnixMilli())}, nil
}

func (s *Server) stop(*http.Request) (any, *Fault) {
	s.topic = ""
	return object{}, nil
}
