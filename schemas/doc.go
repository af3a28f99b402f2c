// Package schemas defines the records that pass between levee's stages and leave the process:
// [Event], [Finding], [Decision] and [AuditRecord]. Their JSON Schemas sit beside this file.
package schemas
