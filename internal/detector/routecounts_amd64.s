//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// SPREAD puts a number into all four lanes of a register. Every amd64 processor has these instructions.
#define SPREAD(number, to) MOVSS number, to; SHUFPS $0, to, to

// COUNT_FLOOR is countFloor, since go_asm.h has only whole numbers.
#define COUNT_FLOOR $(1e-20)

// func fadeCounts(c *routeCounts, by float32)
TEXT ·fadeCounts(SB), NOSPLIT, $0-12
	MOVQ c+0(FP), DI
	MOVSS by+8(FP), X1
	SPREAD(X1, X1)
	SPREAD(COUNT_FLOOR, X2)
	XORL AX, AX

lanes:
	MOVUPS (DI)(AX*4), X0
	MULPS  X1, X0
	ADDPS  X2, X0
	MOVUPS X0, (DI)(AX*4)
	ADDL   $4, AX
	CMPL   AX, $const_routeLanes
	JLT    lanes
	RET

// func addCounts(c *routeCounts, counts *[routeLanes]uint32, weight float32)
TEXT ·addCounts(SB), NOSPLIT, $0-20
	MOVQ c+0(FP), DI
	MOVQ counts+8(FP), SI
	MOVSS weight+16(FP), X2
	SPREAD(X2, X2)
	XORL AX, AX

lanes:
	MOVOU    (SI)(AX*4), X1
	MOVUPS   (DI)(AX*4), X0
	CVTPL2PS X1, X1
	MULPS    X2, X1
	ADDPS    X1, X0
	MOVUPS   X0, (DI)(AX*4)
	ADDL     $4, AX
	CMPL     AX, $const_routeLanes
	JLT      lanes
	RET

// func learnCounts(c, minute *routeCounts, l *lesson)
TEXT ·learnCounts(SB), NOSPLIT, $0-24
	MOVQ c+0(FP), DI
	MOVQ minute+8(FP), SI
	MOVQ l+16(FP), BX
	SPREAD(lesson_step(BX), X3)
	SPREAD(lesson_idle(BX), X4)
	SPREAD(lesson_leeway(BX), X5)
	SPREAD(lesson_kept(BX), X6)
	SPREAD($(3.0), X7)
	SPREAD(COUNT_FLOOR, X8)
	XORL AX, AX

lanes:
	MOVUPS (DI)(AX*4), X0 // usual
	MOVUPS (SI)(AX*4), X1 // count
	MOVAPS X0, X2
	MULPS  X7, X2
	ADDPS  X5, X2         // most
	MINPS  X2, X1
	SUBPS  X0, X1
	MULPS  X3, X1
	ADDPS  X0, X1
	MULPS  X4, X1
	ADDPS  X8, X1
	MULPS  X6, X0
	MAXPS  X1, X0
	MOVUPS X0, (DI)(AX*4)
	ADDL   $4, AX
	CMPL   AX, $const_routeLanes
	JLT    lanes
	RET
