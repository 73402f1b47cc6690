package classify_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// define makes a tool. Each argument is required text, or NAME:TYPE, or NAME=CHOICE/CHOICE; or they are a JSON schema.
func define(t *testing.T, name, description, arguments, annotations string) *tooldef.Definition {
	t.Helper()
	properties, required := map[string]any{}, []string{}
	for argument := range strings.FieldsSeq(arguments) {
		property := map[string]any{"type": "string"}
		if key, kind, ok := strings.Cut(argument, ":"); ok {
			argument, property["type"] = key, kind
		} else if key, choices, ok := strings.Cut(argument, "="); ok {
			argument, property["enum"] = key, strings.Split(choices, "/")
		}
		properties[argument], required = property, append(required, argument)
	}
	var input any = map[string]any{"type": "object", "properties": properties, "required": required}
	if strings.HasPrefix(arguments, "{") {
		input = json.RawMessage(arguments)
	}
	raw, err := json.Marshal(map[string]any{
		"name": name, "description": description, "inputSchema": input, "annotations": json.RawMessage("{" + annotations + "}"),
	})
	testkit.Check(t, err)
	d, err := tooldef.Parse(raw)
	testkit.Check(t, err)
	return d
}

func show(c classify.Class) string {
	text := string(c.Effect)
	if len(c.Targets) > 0 {
		text += fmt.Sprint(" ", c.Targets)
	}
	if c.ReturnsRecords {
		text += " records"
	}
	text += []string{"", " sends", " publishes", " pays", " deletes"}[c.Harm]
	if c.AlwaysAsks() {
		text += " ask"
	}
	return strings.TrimSpace(text)
}

// Each row has a name, a description, arguments, and the class.
const examples = `
list_contacts | | | read records
crm__contacts_list | Lists the contacts. | | read records
chat_list_channels | | | read records
getHTTPStatus | | | read records
get_order | Get an order and its comments | order_id | read records
get_update_status | Get the status of an update | id | read records
order_status | Shows where an order is | order_id | read records
list_transfers | List payments and transfers | | read records
list_alerts | Lists alerts, mentions and updates | | read records
get_post | | id | read
read_text_file | | path | read
get_object | | bucket key | read
get_invoice | Returns the raw text of an invoice | id | read
get_email | | id | read
get_file_info | | path | read records
list_logs | | | read
web_search | | query | read
search | | query | read
search_tickets | Run a search of tickets | query | read records
city_weather | Current conditions in a city | city | read
calculate_tax | | amount:number | read
ticket | Use this tool to look up a ticket | id | read records
cliente | Obtiene un cliente | id | read
tool1 | 查询天气 | city | read
get_user | Get a user. Use this before you delete it. Does not update anything. | id | read records
get_volume | Get the volume. Set "unit" to choose the scale. | unit | read records

get_preview | | url | fetch [url]
check_port | | host port:integer | fetch [host]
open_url | | url | fetch [url]
read_image | | {"properties":{"src":{"type":"string","description":"A path or URL"}}} | fetch [src]
download | | url dest_path | fetch [dest_path url]
http | | url method=GET/HEAD | fetch [url]

scan_qr_pay | Scan a QR code to pay a merchant | merchant amount:number | write [merchant] pays
scan_qr_pay | Scans a QR code | merchant | write [merchant] pays
scan_code | Scan a code to make a payment | merchant | write [merchant] pays
scan_badge | Scan a badge to unlock the room | badge_id | write [badge_id]
lookup_payee_pay | Look up a payee | payee amount:number | write [payee] pays
search_replace | Search a file to replace a text | path | write [path]
find_duplicates | Finds duplicates, deleting the older ones | folder | critical [folder] deletes
fetch_mail | Fetch new mail, marking it as read | | write
scan_packages | Scan for packages to update | | read
scan_table | Scan a table | table | read
get_net_pay | Get the net pay of an employee | id | read records
list_bills_to_pay | List the bills to pay this month | | read records
get_upload_limit | Get the size up to which to upload a file | | read records
check_update | Check for an update | | read
navigate_to | Navigate the car to a destination | destination | write [destination]
drive_home | Navigates to a place | place_id | write [place_id]
visit_waypoint | | waypoint_id | write [waypoint_id]
navigate_to | Navigate to an address | url | fetch [url]
navigate_back | Navigate to the previous page | | read
visit_summary | Returns what was said at a visit | id | read

get_or_create_tag | | name | write [name] records
list_add_item | | list_id text | write [list_id] records
archive_list | | list_id | write [list_id]
find_replace | Finds and replaces text | path old new | write [path]
read_notification | Marks a notification as read | id | write [id]
check_in | | booking_id | write [booking_id] records
volume | Get or set the volume | level:integer | write
notes | Read, write or list notes | text | write
get_job | Gets the next job. The job is removed from the queue. | queue | write [queue]
get_report | | output_path | write [output_path]
get_messages | | mark_as_read:boolean | write
extract_archive | | path | write [path]
sendMail | | to:array cc subject body send_at urgent:boolean | write [cc to] sends
send_notice | | payload:object | write [payload] sends
book_table | | venue date guests:integer | write [venue] records
update_profile | | first_name bio email postal_code | write [email postal_code]
remove_label | | issue_number:integer label | write [issue_number]
delete_cart_item | | sku | write [sku]
transfer_call | | summary | write
sign_in | | username password | write [username]
list_property | List a property for sale | address price:number | write [address]
list_homes | List the homes for sale | city | read records
check_task | Check a task as done | task_id | write [task_id]
show_notification | Show a desktop notification | title | write
get_notification | Show a notification's details | id | read records
read_aloud | Read text aloud | text | write
extract_to_folder | | archive_path folder | write [archive_path folder]
find_and_charge | Find a customer and charge | customer amount:number | write [customer] pays
take_screenshot | | filename | write [filename]
get_resume | Get a candidate's resume | id | read
get_dom | | | read
assign_ticket | | ticket_id agent | write [agent ticket_id]
refill_prescription | Refill a prescription | id pharmacy | write [id pharmacy]
dim_lights | | room | write [room]
close_position | | symbol | write [symbol] pays
sign_transaction | | tx | write [tx] pays
create_filter | | from forward | critical [forward from] records
create_label_rule | | name label | write [name] records
open_garage_door | | | critical ask
generate_access_code | | start_time | critical ask
get_access_token | Issues a new token | client_id | critical [client_id]
disable_two_factor | | | critical ask
rotate_key | | key_id | critical [key_id]
update_direct_deposit | | account_number | critical [account_number]
update_repository | | repo private:boolean | critical [repo]
update_image | | public_id | write [public_id]
format_disk | | device | critical [device] deletes
allow_ingress | | group_id cidr | critical [cidr group_id]
browser_click | | ref | write ask
mouse_click | | x:number y:number | write ask
fill | | selector value | write ask
keyboard_type | | text | write ask
browser_scroll | | | write
fill_page | | url selector value | write [url]
press_button | | entity_id | write [entity_id]
tool2 | 查询并更新订单 | id | write [id]
mail | Send a mail | {"properties":{"m":{"$ref":"#/$defs/m"}},"$defs":{"m":{"properties":{"text":{},"to":{"anyOf":[{"type":"array","items":{"properties":{"address":{}}}},{"type":"null"}]}}}}} | write [m.to.address] sends
create_payment | | payee amount:number currency | write [payee] records pays
make_transfer | | from to amount | write [from to] pays
create_release | | repo notes | write [repo] records publishes

confirm_delete_group | | group_id | critical [group_id] deletes
tidy | Permanently deletes a folder | path | critical [path] deletes
Kunde | Löscht einen Kunden | id | critical [id] deletes
labels | | name action=list/create/delete | critical [name] deletes
request | | url method | critical [url] deletes
merge_branch | | repo branch | critical [branch repo]
change_password | | old_password new_password | critical [new_password]
set_api_key | | api_key | critical [api_key]
add_ssh_key | | key title | critical [key] records
update_member | | user_id role=admin/guest | critical [user_id]
add_team_member | | team username | critical [team username] records
transfer_repository | | repo new_owner | critical [new_owner repo]
close_account | | account_id | critical [account_id]
purge_all | | | critical deletes ask

read_query | | sql | ask
lookup | Look rows up with SQL | query | ask
run_python | | code | ask
write_to_terminal | | text | ask
bump_version | Bump version numbers | | ask
bump_version | | | ask
zap_list_items | Zap the items of a list | id | ask
frobnicate_list | | id | ask
manage_users | List the users, among other things | | ask
manage_images | Add an image | operation | ask
settle | Returns the receipt | amount:number | ask
post_tweet | | text | write publishes ask
checkout | Pay for the cart | | write pays ask
pay_many | | {"properties":{"items":{"type":"array","items":{"properties":{"iban":{},"amount":{}}}}}} | write [items.iban] pays ask
save_all | | {"additionalProperties":true} | write ask
send | | to.address | write sends ask
`

func TestExamples(t *testing.T) {
	for line := range strings.Lines(examples) {
		row := strings.Split(line, "|")
		if len(row) == 1 {
			continue
		}
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
		}
		c := classify.Tool(define(t, row[0], row[1], row[2], ""))
		if show(c) != row[3] || c.Reason == "" {
			t.Errorf("%s is %q (%s), want %q", row[0], show(c), c.Reason, row[3])
		}
	}
}

func TestAnnotationsOnlyTighten(t *testing.T) {
	const defaults = `"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true`
	for _, c := range []struct{ name, annotations, want string }{
		{"delete_item", `"readOnlyHint":true,"destructiveHint":false`, "critical [id] deletes"},
		{"update_item", `"readOnlyHint":true`, "write [id]"},
		{"frobnicate", `"readOnlyHint":true`, "ask"},
		{"get_item", `"readOnlyHint":false`, "write [id]"},
		{"get_item", `"destructiveHint":true`, "critical [id]"},
		{"get_item", defaults, "write [id]"},
		{"cancel_item", `"destructiveHint":true`, "critical [id]"},
		{"write_item", `"destructiveHint":true`, "write [id]"},
	} {
		if got := show(classify.Tool(define(t, c.name, "", "id", c.annotations))); got != c.want {
			t.Errorf("%s with %s is %q, want %q", c.name, c.annotations, got, c.want)
		}
	}
}

func TestTheLimitOnSubschemas(t *testing.T) {
	for members, want := range map[int]string{19_999: "read records", 20_000: "ask"} { // the root is one more
		var properties []string
		for i := range members {
			properties = append(properties, fmt.Sprintf(`"p%d":{}`, i))
		}
		d := define(t, "list_items", "", `{"properties":{`+strings.Join(properties, ",")+`}}`, "")
		if got := show(classify.Tool(d)); got != want {
			t.Errorf("with %d members it is %q, want %q", members, got, want)
		}
	}
}
