package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/actions/store/redisstore"
)

func (e *exam) checkRedisRights(ctx context.Context, s subject, client redis.UniversalClient, user string) {
	var rules []string
	var refusal error
	result, tried := e.withoutWrites(), 0
	for _, use := range redisstore.Uses(e.settings.Redis.Prefix, e.Edge == nil, e.settings.Gate.Listen != "") {
		answers, err := rehearse(ctx, client, &use)
		if redis.HasErrorPrefix(err, "NOPERM") {
			s.fail("ACL SETUSER "+user+" +@transaction", "the user %s may not use transactions", user)
			return
		} else if err != nil {
			s.fail("mend the server's other troubles, and run levee doctor again", "its rights could not be tried: %v", err)
			return
		}
		for _, answer := range answers {
			rule := "+" + answer.Name()
			switch tried++; {
			case answer.Err() == nil:
				continue
			case !redis.HasErrorPrefix(answer.Err(), "NOPERM"):
				refusal = answer.Err()
				continue
			case strings.Contains(answer.Err().Error(), "access"):
				rule = "~" + use.Pattern
			}
			if !use.Writes {
				result = Failure
			}
			if !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
		}
	}
	switch {
	case len(rules) > 0:
		s.say(result, fmt.Sprintf("ACL SETUSER %s %s", user, strings.Join(rules, " ")), "the user %s lacks %s", user, count(len(rules), "right"))
	case refusal != nil:
		s.say(result, "give levee a master that has free memory, its replicas and all of its commands", "it would refuse a command of levee's: %v", refusal)
	default:
		s.ok("the user %s may send each of %d commands that levee uses", user, tried)
	}
}

// rehearse queues commands in a transaction and discards it. Redis checks the rights, its role and its memory as it queues each.
func rehearse(ctx context.Context, client redis.UniversalClient, use *redisstore.Use) (answers []redis.Cmder, err error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		if client, err = cluster.MasterForKey(ctx, use.Key); err != nil {
			return nil, err
		}
	}
	// The first round has no commands, and shows that a transaction would hold them back.
	for _, commands := range [...][][]any{nil, use.Commands} {
		pipe := client.Pipeline()
		begin := pipe.Do(ctx, "multi")
		for _, command := range commands {
			answers = append(answers, pipe.Do(ctx, command...))
		}
		end := pipe.Do(ctx, "discard")
		_, _ = pipe.Exec(ctx) // Each command has its own error.
		if begin.Err() != nil {
			return nil, begin.Err()
		} else if end.Err() != nil {
			return nil, end.Err()
		}
	}
	return answers, nil
}
