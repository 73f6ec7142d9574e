package deploy

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v2"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/belay/belay"
)

// scaledObject is the part of KEDA's resource that the manifests use, from its
// documentation.
type scaledObject struct {
	meta.TypeMeta
	Metadata meta.ObjectMeta `json:"metadata"`
	Spec     struct {
		ScaleTargetRef  core.LocalObjectReference `json:"scaleTargetRef"`
		MinReplicaCount int32                     `json:"minReplicaCount"`
		MaxReplicaCount int32                     `json:"maxReplicaCount"`
		Advanced        struct {
			Autoscaler struct {
				Behavior autoscaling.HorizontalPodAutoscalerBehavior `json:"behavior"`
			} `json:"horizontalPodAutoscalerConfig"`
		} `json:"advanced"`
		Triggers []struct {
			Type     string `json:"type"`
			Metadata struct {
				Endpoint        string `json:"endpoint"`
				Namespace       string `json:"namespace"`
				TaskQueue       string `json:"taskQueue"`
				QueueTypes      string `json:"queueTypes"`
				TargetQueueSize string `json:"targetQueueSize"`
			} `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
}

type manifests struct {
	// builtIn holds, as JSON, the resources whose kinds are part of Kubernetes itself.
	builtIn []string

	namespaces   []core.Namespace
	configMaps   []core.ConfigMap
	services     []core.Service
	deployments  []apps.Deployment
	statefulSets []apps.StatefulSet
	budgets      []policy.PodDisruptionBudget
	policies     []networking.NetworkPolicy
	scalers      []scaledObject
}

// add decodes as strictly as the API server: unknown, repeated and wrongly cased
// fields are errors.
func add[T any](t *testing.T, to *[]T, document []byte) {
	var object T
	mistakes, err := json.UnmarshalStrict(document, &object)
	require.NoError(t, err)
	require.Empty(t, mistakes)
	*to = append(*to, object)
}

func built(t *testing.T) (m manifests) {
	for text := range strings.SplitSeq(string(offline(t, "kubectl", "kustomize", ".")), "\n---\n") {
		document, err := yaml.YAMLToJSONStrict([]byte(text))
		require.NoError(t, err)
		var kind meta.TypeMeta
		require.NoError(t, json.UnmarshalCaseSensitivePreserveInts(document, &kind))
		if kind.Kind != "ScaledObject" {
			m.builtIn = append(m.builtIn, string(document))
		}
		switch kind.APIVersion + " " + kind.Kind {
		case "v1 Namespace":
			add(t, &m.namespaces, document)
		case "v1 ConfigMap":
			add(t, &m.configMaps, document)
		case "v1 Service":
			add(t, &m.services, document)
		case "apps/v1 Deployment":
			add(t, &m.deployments, document)
		case "apps/v1 StatefulSet":
			add(t, &m.statefulSets, document)
		case "policy/v1 PodDisruptionBudget":
			add(t, &m.budgets, document)
		case "networking.k8s.io/v1 NetworkPolicy":
			add(t, &m.policies, document)
		case "keda.sh/v1alpha1 ScaledObject":
			add(t, &m.scalers, document)
		default:
			t.Fatalf("no type for %v", kind)
		}
	}
	return m
}

// pods returns the first pod of each workload, by name.
func (m manifests) pods() map[string]core.PodTemplateSpec {
	deployment, set := m.deployments[0], m.statefulSets[0]
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := core.VolumeSource{PersistentVolumeClaim: &core.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + set.Name + "-0"}}
		set.Spec.Template.Spec.Volumes = append(set.Spec.Template.Spec.Volumes, core.Volume{Name: claim.Name, VolumeSource: source})
	}
	return map[string]core.PodTemplateSpec{deployment.Name: deployment.Spec.Template, set.Name + "-0": set.Spec.Template}
}

func (m manifests) configMap(t *testing.T, name string) map[string]string {
	i := slices.IndexFunc(m.configMaps, func(c core.ConfigMap) bool { return c.Name == name })
	require.GreaterOrEqual(t, i, 0, "no ConfigMap %s", name)
	return m.configMaps[i].Data
}

func (m manifests) selected(selector map[string]string) (names []string) {
	for name, pod := range m.pods() {
		labels := maps.Clone(pod.Labels)
		if maps.Copy(labels, selector); maps.Equal(labels, pod.Labels) {
			names = append(names, name)
		}
	}
	return names
}

func TestManifestsReferToEachOther(t *testing.T) {
	m := built(t)
	const worker, workspace = "belay-worker", "belay-workspace-0"
	for i, pod := range []string{worker, workspace} {
		assert.Equal(t, []string{pod}, m.selected(m.services[i].Spec.Selector))
		assert.Equal(t, []string{pod}, m.selected(m.budgets[i].Spec.Selector.MatchLabels))
	}
	assert.Equal(t, []string{worker}, m.selected(m.deployments[0].Spec.Selector.MatchLabels))
	assert.Equal(t, []string{workspace}, m.selected(m.statefulSets[0].Spec.Selector.MatchLabels))
	assert.ElementsMatch(t, []string{worker, workspace}, m.selected(m.policies[0].Spec.PodSelector.MatchLabels))

	scaler := m.scalers[0].Spec
	temporal := m.configMap(t, m.pods()[worker].Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name)
	assert.Equal(t, worker, scaler.ScaleTargetRef.Name)
	assert.Equal(t, temporal["TEMPORAL_ADDRESS"], scaler.Triggers[0].Metadata.Endpoint)
	assert.Equal(t, temporal["TEMPORAL_NAMESPACE"], scaler.Triggers[0].Metadata.Namespace)
	assert.Equal(t, belay.DefaultTaskQueue, scaler.Triggers[0].Metadata.TaskQueue)
}

func TestPodsRunAsTheImagesUserWithNoPrivilege(t *testing.T) {
	for _, pod := range built(t).pods() {
		user := pod.Spec.SecurityContext
		assert.True(t, *user.RunAsNonRoot)
		assert.Contains(t, read(t, "../Dockerfile"), fmt.Sprintf("\nUSER %d:%d\n", *user.RunAsUser, *user.RunAsGroup))
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			assert.False(t, *c.SecurityContext.AllowPrivilegeEscalation)
			assert.Equal(t, []core.Capability{"ALL"}, c.SecurityContext.Capabilities.Drop)
		}
	}
}

func TestPodsAcceptTheirSettings(t *testing.T) {
	m := built(t)
	for name, pod := range m.pods() {
		t.Run(name, func(t *testing.T) {
			require.Len(t, pod.Spec.Containers, 1)
			c, worker, expand := newContainer(t), pod.Spec.Containers[0], strings.NewReplacer("$(POD_NAME)", name).Replace
			for _, mount := range worker.VolumeMounts {
				i := slices.IndexFunc(pod.Spec.Volumes, func(v core.Volume) bool { return v.Name == mount.Name })
				require.GreaterOrEqual(t, i, 0, "no volume %s", mount.Name)
				c.mkdir(mount.MountPath)
				if volume := pod.Spec.Volumes[i]; volume.Secret != nil {
					c.write(path.Join(mount.MountPath, "tokens.yaml"), "tokens: []")
				} else if volume.ConfigMap != nil {
					for file, text := range m.configMap(t, volume.ConfigMap.Name) {
						c.write(path.Join(mount.MountPath, file), text)
					}
				}
			}
			for _, mkdir := range pod.Spec.InitContainers {
				c.mkdir(expand(mkdir.Command[2]))
			}
			for _, variable := range worker.Env {
				c.setenv(variable.Name, variable.Value)
			}
			c.check(strings.Fields(expand(strings.Join(worker.Args, " ")))...)
		})
	}
}
