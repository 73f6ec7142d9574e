package check

import (
	"encoding/json"
	"slices"
)

// effects compares the effects that happened with what the operator allowed.
func (a audit) effects() {
	byName, byKey := map[string]Effect{}, map[string]Effect{}
	for _, effect := range a.ledger {
		switch first, again := byName[effect.Name]; {
		case again && !effect.Repeatable:
			a.add(NoRepeat, "%s happened again", effect.Name)
		case again && first.Key != effect.Key:
			a.add(NoRepeat, "%s was repeated under another idempotency key", effect.Name)
		}
		if other, taken := byKey[effect.Key]; taken && other.Name != effect.Name {
			a.add(NoLoss, "%s and %s share an idempotency key, so a service would drop one", other.Name, effect.Name)
		}
		byName[effect.Name], byKey[effect.Key] = effect, effect

		if effect.Ungranted {
			a.add(Granted, "%s happened, by a tool that the job was not granted", effect.Name)
		}
		if effect.NeedsApproval && !slices.ContainsFunc(a.Inputs, func(in Input) bool {
			return in.Mode == "approve" && in.Effect == effect.Name && in.Rejection == "" && in.SentAt.Before(effect.At)
		}) {
			a.add(Approved, "%s happened with no approval before it", effect.Name)
		}
	}
}

// reports compares the effects that happened with what the events say.
func (a audit) reports() {
	happened := map[string]bool{}
	for _, effect := range a.ledger {
		happened[effect.Name] = true
	}
	effectOf, inEvents := map[string]string{}, map[string]bool{}
	for _, event := range a.events("tool.started") {
		name := event.Data.Arguments.effect()
		effectOf[event.Data.CallID], inEvents[name] = name, true
	}
	for _, effect := range a.ledger {
		if !inEvents[effect.Name] {
			a.add(NoLoss, "%s happened, and no event says that it started", effect.Name)
		}
	}
	for _, event := range a.events("tool.finished") {
		var failure struct{ Kind string }
		_ = json.Unmarshal(event.Data.Error, &failure) // A call that succeeded has none.
		switch name := effectOf[event.Data.CallID]; {
		case name == "" || failure.Kind == "unknown":
		case event.Data.OK && !happened[name]:
			a.add(NoLoss, "%s is confirmed, and is not in the ledger", name)
		case !event.Data.OK && happened[name]:
			a.add(NoLoss, "%s happened, and is reported as %s", name, failure.Kind)
		}
	}
	runs := a.Runs()
	for _, name := range a.Effects {
		if a.result(runs[len(runs)-1].ID).Status == "completed" && !happened[name] {
			a.add(NoLoss, "the job completed without %s", name)
		}
	}
}

func announcements(watch Watch, mail []string, f findings) {
	digests, times := map[string]Digest{}, map[string]int{}
	for _, digest := range watch.Digests {
		if first, again := digests[digest.ID]; again && watch.Idempotent && slices.Equal(first.Mail, digest.Mail) {
			continue
		}
		digests[digest.ID] = digest
		for _, id := range digest.Mail {
			times[id]++
		}
	}
	for _, id := range mail {
		if times[id] != 1 {
			f.add(Announcing, "%s was announced %d times", id, times[id])
		}
		delete(times, id)
	}
	for id := range times {
		f.add(Announcing, "%s was announced, and never arrived", id)
	}
}
